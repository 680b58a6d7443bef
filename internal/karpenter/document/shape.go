package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rackd/rackd/internal/rack"
)

const maxProblems = 50

var (
	// A long exponent would cost minutes of arithmetic.
	quantity    = regexp.MustCompile(`^[+-]?[0-9.]{1,30}([a-zA-Z]{0,2}|[eE][+-]?[0-9]{1,2})$`)
	leadingZero = regexp.MustCompile(`^[+-]?0[0-9]`)
)

// Shaper gives values the JSON types of Kubernetes' Go structs, and collects what does not fit.
type Shaper struct {
	Problems []rack.Problem
	Unknown  []string // paths of the fields that were left out
}

// Fail records a problem.
func (s *Shaper) Fail(path, format string, args ...any) {
	if len(s.Problems) < maxProblems {
		s.Problems = append(s.Problems, Problem(path, format, args...))
	}
}

// Err is the refusal for the problems so far, or nil.
func (s *Shaper) Err() error {
	if len(s.Problems) == 0 {
		return nil
	}
	return rack.Invalid(s.Problems...)
}

// Shape returns value as JSON that decodes into t, or nil after recording a problem.
func (s *Shaper) Shape(value any, t reflect.Type, path string) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		switch t.Kind() {
		case reflect.Struct, reflect.Map:
			return s.object(value, t, path)
		case reflect.Slice:
			return s.list(value, t, path)
		default:
		}
	}
	text, ok := value.(string)
	if !ok {
		s.Fail(path, "expected a single value")
		return nil
	}
	shaped, err := scalar(text, t)
	if err != nil {
		s.Fail(path, "%v", err)
		return nil
	}
	return shaped
}

func (s *Shaper) object(value any, t reflect.Type, path string) any {
	entries, ok := value.(Map)
	if !ok {
		s.Fail(path, "expected an object of `key: value` entries")
		return nil
	}
	shaped := Map{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if field, ok := Field(t, key); ok {
			shaped[key] = s.Shape(entries[key], field, Join(path, key))
		} else {
			s.Unknown = append(s.Unknown, Join(path, key))
		}
	}
	return shaped
}

func (s *Shaper) list(value any, t reflect.Type, path string) any {
	list, ok := value.([]any)
	if !ok {
		s.Fail(path, "expected a list")
		return nil
	}
	shaped := make([]any, len(list))
	for i, item := range list {
		shaped[i] = s.Shape(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i))
	}
	return shaped
}

// Field is the type of what a struct or a map holds under a JSON key.
func Field(t reflect.Type, key string) (reflect.Type, bool) {
	if t.Kind() == reflect.Map {
		return t.Elem(), true
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			if inlined, ok := Field(field.Type, key); ok {
				return inlined, true
			}
		} else if name != "" && name == key {
			return field.Type, true
		}
	}
	return nil, false
}

func scalar(text string, t reflect.Type) (any, error) {
	switch {
	case t == reflect.TypeFor[resource.Quantity]():
		if quantity.MatchString(text) {
			if _, err := resource.ParseQuantity(text); err == nil {
				return text, nil
			}
		}
		return nil, fmt.Errorf("%.40q is not a quantity such as 2, 500m or 4Gi", text)
	case t == reflect.TypeFor[intstr.IntOrString](), t.Kind() == reflect.String:
		return text, nil
	case t.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return nil, fmt.Errorf("%.40q is not true or false", text)
	case reflect.Zero(t).CanInt():
		if leadingZero.MatchString(text) {
			return nil, fmt.Errorf("%.40s is octal to some YAML readers and decimal to others; drop the leading zero", text)
		}
		number, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, t.Bits())
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a whole number of at most %d bits", text, t.Bits())
		}
		return number, nil
	}
	quoted, _ := json.Marshal(text) // a string always marshals
	if err := json.Unmarshal(quoted, reflect.New(t).Interface()); err != nil {
		if strings.HasSuffix(t.Name(), "Duration") {
			return nil, fmt.Errorf("%.40q is not a duration in hours, minutes or seconds, such as 720h or 30s", text)
		}
		return nil, err
	}
	return text, nil
}

// Recode copies JSON values into a typed struct.
func Recode(value, into any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}
