package formats

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

const (
	maxExpanded = 4 << 20                     // the size to which aliases may grow the documents
	valueCost   = maxExpanded / 2 / MaxValues // what a value counts towards that size, besides its text
)

// plainNumber matches the numbers that read back as they were written. Any other unquoted scalar,
// such as 010, 1.10, 1e3 or 0x1F, is a String, because YAML parsers disagree on what those mean.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{0,6}[1-9])$`)

var lineBreak = regexp.MustCompile(`\r\n?|\n`)

// ParseYAML reads the documents of a YAML stream that are not empty, and expands aliases and merge keys.
func ParseYAML(text string) (documents []Value, _ *Error) {
	if err := checkIndicators(text); err != nil {
		return nil, err
	}
	decoder, walker := yaml.NewDecoder(strings.NewReader(text)), yamlWalker{budget: maxExpanded, numbers: map[string]bool{}}
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlError(text, err)
		}
		document, err := walker.value(root.Content[0], 0)
		if err != nil {
			return nil, err
		}
		if document.Kind != Null {
			documents = append(documents, document)
		}
	}
}

// checkIndicators applies MaxValues before the library builds its tree, which it does whole. Every value but a
// document's first follows an indicator, so counting those gives an upper bound without parsing.
func checkIndicators(text string) *Error {
	count := 0
	for i := range len(text) {
		switch text[i] {
		case ',', ':', '?', '[', '{':
			count++
		case '-', '.': // a list's entry, or the end of a document's marker
			if i+1 < len(text) && (text[i+1] <= ' ' || text[i+1] > unicode.MaxASCII) {
				count++
			}
		}
		if count > MaxValues {
			return tooLargeAt(text, i, tooMany, MaxValues)
		}
	}
	return nil
}

func yamlError(text string, err error) *Error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{Kind: Malformed, Cause: strings.TrimPrefix(err.Error(), "yaml: ")}
	}
	// The library notices a missing colon, quote or bracket only at the next token or at the end of the
	// text. The mistake is in the construct that it was reading.
	mark, lastLine := load.Mark, len(lineBreak.FindAllStringIndex(strings.TrimRight(text, "\r\n"), -1))+1
	unfinished := mark.Line > lastLine || strings.Contains(load.Message, "end of stream") || strings.Contains(load.ContextMsg, "simple key")
	if unfinished && load.ContextMark.Line > 0 {
		mark = load.ContextMark
	}
	return &Error{Kind: Malformed, Line: min(mark.Line, lastLine), Column: mark.Column, Cause: load.Message}
}

func errorAtNode(node *yaml.Node, kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Line: node.Line, Column: node.Column, Cause: fmt.Sprintf(format, args...)}
}

// yamlWalker turns nodes into values, and follows aliases until its budget is spent.
type yamlWalker struct {
	budget  int
	numbers map[string]bool // what plainNumber said of each text, since aliases may repeat one very often
}

func (w *yamlWalker) isPlainNumber(text string) bool {
	plain, known := w.numbers[text]
	if !known {
		plain = plainNumber.MatchString(text)
		w.numbers[text] = plain
	}
	return plain
}

func (w *yamlWalker) value(node *yaml.Node, depth int) (v Value, err *Error) {
	if w.budget -= valueCost + len(node.Value); w.budget < 0 {
		return v, errorAtNode(node, Unsupported, "it holds too many values, once its aliases are expanded")
	}
	if depth > MaxDepth {
		return v, errorAtNode(node, Unsupported, tooDeep, MaxDepth)
	}
	v = Value{Line: node.Line, Text: node.Value}
	if node.Style&yaml.TaggedStyle != 0 {
		v.Tag = node.ShortTag()
	}
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.AliasNode:
		return w.value(node.Alias, depth+1)
	case node.Kind == yaml.MappingNode:
		v.Kind = Map
		v.Items, err = w.entries(node, depth)
	case node.Kind == yaml.SequenceNode:
		v.Kind, v.Items = List, make([]Value, len(node.Content))
		for i, child := range node.Content {
			if v.Items[i], err = w.value(child, depth+1); err != nil {
				break
			}
		}
	case tag == "!!null":
		v.Kind = Null
	case tag == "!!bool", tag != "!!str" && w.isPlainNumber(node.Value):
		v.Kind = Literal
	}
	return v, err
}

// entries lists a mapping's own entries, and then those that it merges in and does not set itself.
func (w *yamlWalker) entries(node *yaml.Node, depth int) ([]Value, *Error) {
	var entries, merged []Value
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if err := checkKey(key, lines); err != nil {
			return nil, err
		}
		w.budget -= len(key.Value)
		entry, err := w.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if key.ShortTag() != "!!merge" {
			entry.Key, entry.Line, lines[key.Value] = key.Value, key.Line, key.Line
			entries = append(entries, entry)
			continue
		}
		sources := []Value{entry}
		if entry.Kind == List {
			sources = entry.Items
		}
		for _, source := range sources {
			if source.Kind != Map {
				return nil, errorAtNode(key, Unsupported, "<< takes a mapping or a list of mappings")
			}
			merged = append(merged, source.Items...)
		}
	}
	for _, entry := range merged {
		if _, set := lines[entry.Key]; !set {
			entries, lines[entry.Key] = append(entries, entry), entry.Line
		}
	}
	return entries, nil
}

func checkKey(key *yaml.Node, lines map[string]int) *Error {
	if key.Kind != yaml.ScalarNode {
		return errorAtNode(key, Unsupported, "a key must be text; if this is a template, render it first")
	}
	if first, seen := lines[key.Value]; seen {
		return errorAtNode(key, DuplicateKey, "duplicate key %q, which is also on line %d", key.Value, first)
	}
	if cause := pastedCharacter(key.Value); cause != "" {
		return errorAtNode(key, Unsupported, "%s", cause)
	}
	return nil
}

// CheckKeys applies ParseYAML's rule about the characters of keys to a value that was read as JSON.
func CheckKeys(v Value) *Error {
	if entry, found := v.Find(func(v Value) bool { return pastedCharacter(v.Key) != "" }); found {
		return &Error{Kind: Unsupported, Line: entry.Line, Cause: pastedCharacter(entry.Key)}
	}
	return nil
}

// pastedCharacter describes a no-break space, a curly quote or an invisible character in a key, or is
// empty. Text copied from a web page often has them, and YAML reads them as letters.
func pastedCharacter(key string) string {
	for _, r := range key {
		if r > unicode.MaxASCII && unicode.In(r, unicode.Z, unicode.Cf, unicode.Pi, unicode.Pf) {
			return fmt.Sprintf("key %q holds the character %U; retype it with plain spaces and quotes", key, r)
		}
	}
	return ""
}
