package formats

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// deferredChecks lets through what only the reader of a raw value can judge, and report in its own
// terms: a duplicate key, and half of a surrogate pair. In a Go string, such a half becomes U+FFFD.
var deferredChecks = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// UnmarshalJSON decodes JSON that has passed CheckJSON into a pointer to a struct. It refuses unknown
// fields, duplicate fields and values of the wrong type at any depth, but does not look inside a
// json.RawMessage. Its errors never repeat a value, since one may be a secret.
func UnmarshalJSON(data []byte, into any) error {
	err := json.Unmarshal(data, into, deferredChecks, json.RejectUnknownMembers(true), json.WithUnmarshalers(refuseDuplicates()))
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := strings.Join(slices.Collect(semantic.JSONPointer.Tokens()), ".")
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %.100q (this body takes %s, each once)", field, fieldNames(into))
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("duplicate field %.100q (this body takes %s, each once)", field, fieldNames(into))
	}
	return fmt.Errorf("field %.100q has the wrong type: expected %s, found a JSON %s",
		field, describeType(semantic.GoType), kindNames[semantic.JSONKind])
}

// refuseDuplicates runs before each value that is decoded into a Go type, and then leaves the value
// to the library. The library's own check cannot be turned off for raw values alone.
func refuseDuplicates() *json.Unmarshalers {
	offsets := map[jsontext.Pointer]int64{}
	return json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ any) error {
		if kind, length := d.StackIndex(d.StackDepth()); kind == '{' && length%2 == 1 {
			// For a field that is a pointer, this runs twice at the same offset.
			field := d.StackPointer()
			if first, seen := offsets[field]; seen && first != d.InputOffset() {
				return jsontext.ErrDuplicateName
			}
			offsets[field] = d.InputOffset()
		}
		return json.SkipFunc
	})
}

var kindNames = map[jsontext.Kind]string{'"': "string", '0': "number", 't': "bool", 'f': "bool", 'n': "null", '[': "array", '{': "object"}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return "a whole number"
	case reflect.Float32, reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

func fieldNames(into any) string {
	var names []string
	if t := reflect.TypeOf(into).Elem(); t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
