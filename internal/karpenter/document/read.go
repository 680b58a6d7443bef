// Package document reads the Kubernetes YAML and JSON that people paste or upload.
//
// An unquoted scalar keeps its spelling until Shape knows the type of its field, so that `on`,
// `010` and `1.10` stay the text that was typed wherever text is wanted.
package document

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
)

// Param is the request field that problems name.
const Param = "document"

const maxBytes = 1 << 20

// Map is a mapping whose values are a Map, a []any or a string. Null entries are left out.
type Map = map[string]any

// Problem is something wrong at a path of the document, or with all of it if the path is empty.
func Problem(path, format string, args ...any) rack.Problem {
	where := Param
	if path != "" {
		where += ": " + path
	}
	return rack.Problem{Param: Param, Path: path, Message: where + ": " + fmt.Sprintf(format, args...)}
}

// Refuse is the refusal for one Problem.
func Refuse(path, format string, args ...any) error {
	return rack.Invalid(Problem(path, format, args...))
}

// Read returns the objects in text: each YAML document, and each item of a list or a kubectl List.
func Read(text string) ([]Map, error) {
	if len(text) > maxBytes {
		return nil, Refuse("", "it is larger than 1 MiB")
	}
	documents, err := parse(text)
	if err != nil {
		return nil, unreadable(text, err)
	}
	var objects []Map
	for _, root := range documents {
		// Within braces, YAML reads such a comment as the start of the next key, whose value would be lost.
		if entry, found := root.Find(startsWithComment); found {
			return nil, Refuse("", "line %d: YAML and JSON have no %.2s comments; remove it, or start it with #", entry.Line, entry.Key)
		}
		for _, item := range items(plain(root)) {
			object, ok := item.(Map)
			if !ok {
				return nil, Refuse("", "line %d: expected a YAML or JSON object, with lines such as `kind: ...`", root.Line)
			}
			objects = append(objects, object)
		}
	}
	if len(objects) == 0 {
		return nil, Refuse("", "it is empty")
	}
	return objects, nil
}

// parse sends JSON to the JSON parser, since YAML lacks the surrogate pairs in which JSON escapes an
// emoji. Other text that starts with a brace may still be YAML.
func parse(text string) ([]formats.Value, *formats.Error) {
	if unmarked := strings.TrimPrefix(text, "\uFEFF"); json.Valid([]byte(unmarked)) {
		root, err := formats.ParseJSON(unmarked)
		return []formats.Value{root}, cmp.Or(err, formats.CheckKeys(root))
	}
	return formats.ParseYAML(text)
}

func unreadable(text string, err *formats.Error) error {
	message := err.Cause
	if err.Line > 0 {
		message = fmt.Sprintf("line %d: %s", err.Line, message)
	}
	switch err.Kind {
	case formats.Malformed:
		message = "not valid YAML or JSON: " + message
		// Quoting the line makes a tab or an invisible character show.
		if lines := strings.Split(text, "\n"); err.Line > 0 && err.Line <= len(lines) && lines[err.Line-1] != "" {
			message += fmt.Sprintf("; the line reads %+.60q", strings.TrimSuffix(lines[err.Line-1], "\r"))
		}
	case formats.DuplicateKey:
		message += "; put --- between documents"
	case formats.Unsupported:
	}
	return Refuse("", "%s", message)
}

func startsWithComment(entry formats.Value) bool {
	return strings.HasPrefix(entry.Key, "//") || strings.HasPrefix(entry.Key, "/*")
}

// plain converts a value to a Map, a []any, a string or nil.
func plain(v formats.Value) any {
	switch v.Kind {
	case formats.Null:
		return nil
	case formats.List:
		list := make([]any, len(v.Items))
		for i, item := range v.Items {
			list[i] = plain(item)
		}
		return list
	case formats.Map:
		entries := Map{}
		for _, entry := range v.Items {
			if entry.Kind != formats.Null {
				entries[entry.Key] = plain(entry)
			}
		}
		return entries
	default:
		return v.Text
	}
}

func items(value any) []any {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		return value
	case Map:
		if strings.HasSuffix(Text(value, "kind"), "List") {
			list, _ := value["items"].([]any)
			return list
		}
	}
	return []any{value}
}

// At is the value under a path of keys, or nil.
func At(value any, keys ...string) any {
	for _, key := range keys {
		parent, _ := value.(Map)
		value = parent[key]
	}
	return value
}

// Text is the scalar under a path of keys, or "".
func Text(value any, keys ...string) string {
	text, _ := At(value, keys...).(string)
	return text
}

// Put sets the value under a path of keys, and makes the maps on the way.
func Put(into Map, value any, keys ...string) {
	for _, key := range keys[:len(keys)-1] {
		child, ok := into[key].(Map)
		if !ok {
			child = Map{}
			into[key] = child
		}
		into = child
	}
	into[keys[len(keys)-1]] = value
}

// Join adds a key to a path.
func Join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
