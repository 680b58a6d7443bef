// Package wire holds the types and the routing that are generated from openapi.yaml, and makes the
// request bodies among them decode strictly.
package wire

//go:generate oapi-codegen -config oapi-codegen.yaml ../../../openapi.yaml

import (
	"encoding/json"
	"io"

	"github.com/oapi-codegen/runtime"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
)

// TypedValues keeps each value as it was sent, so that a number loses no digit and a document no
// repeated key before its parameter has validated it.
type TypedValues = map[string]json.RawMessage

// The generated code offers no other way to choose its JSON decoder than this process-wide setting.
func init() { runtime.SetJSONCodec(strictBodies{}) }

// strictBodies differs from the default codec only in UnmarshalRead, which the generated code calls
// for request bodies and for nothing else. A client in the same process still ignores unknown fields.
type strictBodies struct{ runtime.StdJSONCodec }

func (strictBodies) MarshalWrite(w io.Writer, v any) error { return json.NewEncoder(w).Encode(v) }

func (strictBodies) UnmarshalRead(r io.Reader, v any) error {
	body, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	if err := formats.UnmarshalJSON(body, v); err != nil {
		return rack.Errorf(rack.CodeBadRequest, "%v", err)
	}
	return nil
}
