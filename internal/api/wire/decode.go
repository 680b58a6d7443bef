// Package wire holds the types and the routing that are generated from openapi.yaml, and makes the
// request bodies among them decode strictly.
package wire

//go:generate oapi-codegen -config oapi-codegen.yaml ../../../openapi.yaml

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	strictjson "sigs.k8s.io/json"

	"github.com/rackd/rackd/internal/rack"
)

// TypedValues keeps each value as it was sent, so that a number loses no digit and a document no
// repeated key before its parameter has judged it.
type TypedValues = map[string]json.RawMessage

// Each request body converts itself to a type without methods, so that decode does not come back here.

func (b *RegisterRequest) UnmarshalJSON(data []byte) error {
	type plain RegisterRequest
	return decode(data, (*plain)(b))
}

func (b *UpdateRackRequest) UnmarshalJSON(data []byte) error {
	type plain UpdateRackRequest
	return decode(data, (*plain)(b))
}

func (b *SetParamsRequest) UnmarshalJSON(data []byte) error {
	type plain SetParamsRequest
	return decode(data, (*plain)(b))
}

func (b *SetVersionRequest) UnmarshalJSON(data []byte) error {
	type plain SetVersionRequest
	return decode(data, (*plain)(b))
}

func (b *RevertRequest) UnmarshalJSON(data []byte) error {
	type plain RevertRequest
	return decode(data, (*plain)(b))
}

func (b *ReconcileRequest) UnmarshalJSON(data []byte) error {
	type plain ReconcileRequest
	return decode(data, (*plain)(b))
}

func (b *PlanRequest) UnmarshalJSON(data []byte) error {
	type plain PlanRequest
	return decode(data, (*plain)(b))
}

func (b *DocumentRequest) UnmarshalJSON(data []byte) error {
	type plain DocumentRequest
	return decode(data, (*plain)(b))
}

func (b *CreateTokenRequest) UnmarshalJSON(data []byte) error {
	type plain CreateTokenRequest
	return decode(data, (*plain)(b))
}

// decode refuses unknown and repeated fields, and values of the wrong type. It repeats no value in
// its messages, since one may be a secret.
func decode[T any](data []byte, into *T) error {
	faults, err := strictjson.UnmarshalStrict(data, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		found, _, _ := strings.Cut(mismatch.Value, " ")
		return rack.Errorf(rack.CodeBadRequest, "field %q has the wrong type: expected %s, found a JSON %s",
			mismatch.Field, kindName(mismatch.Type), found)
	}
	if err != nil || len(faults) == 0 {
		return err
	}
	messages := make([]string, len(faults))
	for i, fault := range faults {
		messages[i] = fmt.Sprintf("%.120s", fault)
	}
	return rack.Errorf(rack.CodeBadRequest, "%s (this body takes %s, each once)",
		strings.Join(messages, "; "), strings.Join(fieldNames(reflect.TypeFor[T]()), ", "))
}

func kindName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

func fieldNames(t reflect.Type) []string {
	var names []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}
