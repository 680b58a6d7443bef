package karpenter

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// fields is a JSON object. Specs are built from these and not from Karpenter's structs, which
// marshal an unset duration as Never.
type fields = map[string]any

// decodeJSON reads integers as int64, which is how the CEL rules need them.
func decodeJSON(document string) (any, error) {
	var value any
	if err := kubejson.Unmarshal([]byte(document), &value); err != nil {
		return nil, err
	}
	return clone(value), nil
}

// encodeJSON writes compact JSON with sorted keys and no HTML escaping.
func encodeJSON(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON, so it has a JSON form
	return strings.TrimSuffix(out.String(), "\n")
}

// decodeInto fills one of Karpenter's types the way its controller would.
func decodeInto(value, typed any) error {
	return kubejson.Unmarshal([]byte(encodeJSON(value)), typed)
}

// clone copies JSON deeply, turning whole numbers into int64.
func clone(value any) any {
	switch value := value.(type) {
	case fields:
		copied := make(fields, len(value))
		for key, child := range value {
			copied[key] = clone(child)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, child := range value {
			copied[i] = clone(child)
		}
		return copied
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < 1<<53 {
			return int64(value)
		}
		return value
	case nil, string, bool, int64:
		return value
	default: // a Go value such as an int or a []string
		decoded, _ := decodeJSON(encodeJSON(value))
		return decoded
	}
}

// dropNulls removes null fields in place, as the API server does.
func dropNulls(value any) {
	for key, child := range asObject(value) {
		if child == nil {
			delete(asObject(value), key)
		}
		dropNulls(child)
	}
	for _, child := range asList(value) {
		dropNulls(child)
	}
}

func asObject(value any) fields {
	object, _ := value.(fields)
	return object
}

func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

func asString(value any) string {
	text, _ := value.(string)
	return text
}

// asInt is a whole number, or 0. Storage turns the numbers of a spec into float64.
func asInt(value any) int {
	n, _ := clone(value).(int64)
	return int(n)
}

// scalarText is a string as it is, or a number in digits. It is empty for nil.
func scalarText(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func sortedKeys[V any](object map[string]V) []string {
	if len(object) == 0 { // most calls are for scalars
		return nil
	}
	keys := slices.AppendSeq(make([]string, 0, len(object)), maps.Keys(object))
	slices.Sort(keys)
	return keys
}

func indexStep(i int) string { return "[" + strconv.Itoa(i) + "]" }

// within reports whether a JSON path is the parent or lies beneath it.
func within(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
