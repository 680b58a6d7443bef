package rack

import "reflect"

// Union is the scope that covers both.
func (s Scope) Union(other Scope) Scope {
	union, more := reflect.ValueOf(&s).Elem(), reflect.ValueOf(other)
	for i := range union.NumField() {
		if more.Field(i).Bool() {
			union.Field(i).SetBool(true)
		}
	}
	return s
}
