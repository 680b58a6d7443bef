// Package document reads the Kubernetes YAML and JSON that people paste or upload.
//
// An unquoted scalar keeps its spelling until Shape knows the type of its field, so that `on`,
// `010` and `1.10` stay the text that was typed wherever text is wanted.
package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/rackd/rackd/internal/rack"
)

// Param is the request field that problems name.
const Param = "document"

const (
	maxBytes    = 1 << 20
	maxDepth    = 64
	maxExpanded = 4 * maxBytes // what aliases may grow a document to
	valueCost   = 16           // what a value counts for, besides its text
)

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
	var objects []Map
	decoder, expander := yaml.NewDecoder(strings.NewReader(joinSurrogates(text))), expander{budget: maxExpanded}
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		value, err := expander.value(root.Content[0], 0)
		if err != nil {
			return nil, err
		}
		for _, item := range items(value) {
			object, ok := item.(Map)
			if !ok {
				return nil, Refuse("", "line %d: expected a YAML or JSON object, with lines such as `kind: ...`", root.Content[0].Line)
			}
			objects = append(objects, object)
		}
	}
	if len(objects) == 0 {
		return nil, Refuse("", "it is empty")
	}
	return objects, nil
}

var lineOfError = regexp.MustCompile(`^line ([0-9]+): `)

// syntaxError quotes the line, so that a tab or an invisible character shows.
func syntaxError(text string, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if match := lineOfError.FindStringSubmatch(message); match != nil {
		number, _ := strconv.Atoi(match[1])
		if lines := strings.Split(text, "\n"); number > 0 && number <= len(lines) && lines[number-1] != "" {
			message += fmt.Sprintf("; the line reads %+.60q", strings.TrimSuffix(lines[number-1], "\r"))
		}
	}
	return Refuse("", "not valid YAML or JSON: %s", message)
}

// joinSurrogates rewrites the pairs of escapes in which JSON spells an emoji, and which YAML lacks.
func joinSurrogates(text string) string {
	if !json.Valid([]byte(strings.TrimPrefix(text, "\uFEFF"))) {
		return text
	}
	return surrogatePair.ReplaceAllStringFunc(text, func(escape string) string {
		var character string
		if escape == `\\` || json.Unmarshal([]byte(`"`+escape+`"`), &character) != nil {
			return escape
		}
		return character
	})
}

// surrogatePair also matches an escaped backslash, so that it cannot begin a pair.
var surrogatePair = regexp.MustCompile(`\\\\|(?i:\\ud[89ab]..\\ud[c-f]..)`)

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

// expander turns nodes into values, and follows aliases until its budget is spent.
type expander struct{ budget int }

func (e *expander) value(node *yaml.Node, depth int) (any, error) {
	if e.budget -= valueCost + len(node.Value); e.budget < 0 {
		return nil, Refuse("", "line %d: it holds too many values, once its aliases are expanded", node.Line)
	}
	if depth > maxDepth {
		return nil, Refuse("", "line %d: it is nested more than %d levels deep", node.Line, maxDepth)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return e.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return e.mapping(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, child := range node.Content {
			var err error
			if list[i], err = e.value(child, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		if node.ShortTag() == "!!null" {
			return nil, nil
		}
		return node.Value, nil
	}
}

func (e *expander) mapping(node *yaml.Node, depth int) (Map, error) {
	result, lines := Map{}, map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if err := checkKey(key, lines); err != nil {
			return nil, err
		}
		e.budget -= len(key.Value)
		value, err := e.value(node.Content[i+1], depth+1)
		switch {
		case err != nil:
			return nil, err
		case key.ShortTag() == "!!merge":
			if !merge(result, value, lines) {
				return nil, Refuse("", "line %d: << takes a mapping or a list of mappings", key.Line)
			}
			continue
		case value == nil:
			delete(result, key.Value)
		default:
			result[key.Value] = value
		}
		lines[key.Value] = key.Line
	}
	return result, nil
}

func checkKey(key *yaml.Node, lines map[string]int) error {
	if key.Kind != yaml.ScalarNode {
		return Refuse("", "line %d: a key must be text; if this is a template, render it first", key.Line)
	}
	if first, seen := lines[key.Value]; seen {
		return Refuse("", "line %d: key %q is already on line %d; put --- between documents", key.Line, key.Value, first)
	}
	// Within braces, YAML reads such a comment as the start of the next key, whose value would be lost.
	if strings.HasPrefix(key.Value, "//") || strings.HasPrefix(key.Value, "/*") {
		return Refuse("", "line %d: YAML and JSON have no %.2s comments; remove it, or start it with #", key.Line, key.Value)
	}
	// Text copied from a web page is often indented with no-break spaces, which YAML reads as letters.
	for _, r := range key.Value {
		if r > unicode.MaxASCII && unicode.In(r, unicode.Z, unicode.Cf, unicode.Pi, unicode.Pf) {
			return Refuse("", "line %d: key %q holds the character %U; retype it with plain spaces and quotes", key.Line, key.Value, r)
		}
	}
	return nil
}

// merge adds the entries of a YAML merge key that the mapping does not set itself.
func merge(into Map, value any, own map[string]int) bool {
	sources, ok := value.([]any)
	if !ok {
		sources = []any{value}
	}
	for _, source := range sources {
		entries, ok := source.(Map)
		if !ok {
			return false
		}
		for key, entry := range entries {
			if _, set := own[key]; !set && into[key] == nil {
				into[key] = entry
			}
		}
	}
	return true
}
