package formats

// MaxDepth is how deeply a Value may be nested. It is several times the depth of any Kubernetes object.
const MaxDepth = 64

// MaxValues is how many values a document may hold. Each takes some hundred bytes of memory while it is
// read, however short its text. A NodePool has about fifty.
const MaxValues = 50_000

const (
	tooDeep = "more than %d levels of nesting"
	tooMany = "it holds too many values (the limit is %d): leave out what is not needed"
)

// Kind is the type of a Value.
type Kind int

// The kinds of Value.
const (
	String  Kind = iota
	Literal      // a number or a boolean
	Null
	List
	Map
)

// Value is a part of a JSON or YAML document.
type Value struct {
	Kind  Kind
	Line  int     // where it starts, or where its key does
	Key   string  // its key, if it is in a map
	Text  string  // a scalar as it was spelled
	Tag   string  // a YAML tag that was written out, such as !Ref
	Items []Value // the entries of a list or a map, in order
}

// Find returns the first value at or beneath v that matches.
func (v Value) Find(matches func(Value) bool) (Value, bool) {
	if matches(v) {
		return v, true
	}
	for _, item := range v.Items {
		if found, ok := item.Find(matches); ok {
			return found, true
		}
	}
	return Value{}, false
}
