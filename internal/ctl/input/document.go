package input

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/rackd/rackd/internal/formats"
)

// A document copied from a chat or a wiki may bring its Markdown fence along.
const (
	fence     = "```"
	fenceHint = "; remove the " + fence + " lines around it"
)

// isJSON decides by the file's extension or, if that is neither JSON's nor YAML's, by its first character.
func (f File) isJSON() bool {
	return extensionOf(f.Name) == ".json" || !isDocumentPath(f.Name) && opensJSON(f.Text)
}

// document reads the one JSON or YAML document that the file holds.
func (f File) document() (formats.Value, error) {
	documents, err := f.documents()
	switch {
	case err != nil:
		return formats.Value{}, err
	case len(documents) == 0:
		return formats.Value{}, fmt.Errorf("%s: it holds no values", f.Name)
	case len(documents) > 1:
		return formats.Value{}, f.errorAt(documents[1].Line, "a second YAML document starts here; the file must hold one")
	}
	if tagged, found := documents[0].Find(func(v formats.Value) bool { return v.Tag != "" && v.Tag != "!!str" }); found {
		return formats.Value{}, f.errorAt(tagged.Line, "YAML reads %s as a tag; quote the value, or remove the tag", tagged.Tag)
	}
	return documents[0], nil
}

// SyntaxError says where and why the file is not JSON or YAML, or is nil.
func (f File) SyntaxError() error {
	_, err := f.documents()
	return err
}

func (f File) documents() ([]formats.Value, error) {
	if f.isJSON() {
		root, err := formats.ParseJSON(strings.TrimRightFunc(f.Text, unicode.IsSpace))
		switch {
		case err == nil:
			return []formats.Value{root}, nil
		case err.Kind == formats.Malformed:
			return nil, f.errorAt(err.Line, "not valid JSON: %s%s", err.Cause, jsonHint(f.Text[err.Offset:]))
		}
		return nil, f.errorAt(err.Line, "%s", err.Cause)
	}
	documents, err := parseYAML(f.Text)
	switch {
	case err == nil:
		return documents, nil
	case err.Kind == formats.Malformed:
		return nil, f.malformedYAML(err)
	}
	return nil, f.errorAt(err.Line, "%s", err.Cause)
}

// parseYAML also accepts a comment straight after a quote or a bracket, as in `a: "b"# c`. YAML 1.2
// requires a space there, but the first release of rackctl did not.
func parseYAML(text string) ([]formats.Value, *formats.Error) {
	lines := strings.Split(text, "\n")
	for {
		documents, err := formats.ParseYAML(strings.Join(lines, "\n"))
		if err == nil || err.Line == 0 || !strings.Contains(err.Cause, "comment without preceding whitespace") {
			return documents, err
		}
		line, at := []rune(lines[err.Line-1]), err.Column-1
		if at < 0 || at >= len(line) || line[at] != '#' {
			return nil, err
		}
		lines[err.Line-1] = string(slices.Insert(line, at, ' '))
	}
}

// malformedYAML adds a remedy if the line shows one of the usual mistakes.
func (f File) malformedYAML(err *formats.Error) error {
	if err.Line == 0 {
		return fmt.Errorf("%s: not valid YAML: %s", f.Name, err.Cause)
	}
	lines := strings.Split(f.Text, "\n")
	// A no-break space joins a line to the next, where the error then shows.
	for line := max(err.Line-1, 1); line <= err.Line; line++ {
		if strings.Contains(lines[line-1], "\u00a0") {
			return f.errorAt(line, "not valid YAML: it holds a no-break space (U+00A0); retype it with plain spaces")
		}
	}
	hint := ""
	switch line := strings.TrimLeft(lines[err.Line-1], " "); {
	case strings.HasPrefix(line, "\t"):
		hint = "; indent with spaces, not tabs"
	case strings.HasPrefix(line, fence):
		hint = fenceHint
	}
	return f.errorAt(err.Line, "not valid YAML: %s%s", err.Cause, hint)
}

func extensionOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

func isDocumentPath(text string) bool {
	extension := extensionOf(text)
	return !opensJSON(text) && (extension == ".json" || extension == ".yaml" || extension == ".yml")
}

func opensJSON(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}

// appendJSON writes the value compactly, keeping the order of keys and the spelling of numbers.
func appendJSON(out []byte, v formats.Value) []byte {
	switch v.Kind {
	case formats.Null:
		return append(out, "null"...)
	case formats.Literal:
		return append(out, strings.ToLower(v.Text)...)
	case formats.String:
		return appendString(out, v.Text)
	default:
		brackets := "[]"
		if v.Kind == formats.Map {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, item := range v.Items {
			if i > 0 {
				out = append(out, ',')
			}
			if v.Kind == formats.Map {
				out = append(appendString(out, item.Key), ':')
			}
			out = appendJSON(out, item)
		}
		return append(out, brackets[1])
	}
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return append(out, quoted...)
}

// jsonHint suggests a remedy for a syntax error, given the text from the error on.
func jsonHint(rest string) string {
	switch {
	case strings.HasPrefix(rest, fence):
		return fenceHint
	case strings.IndexAny(rest, "/#") == 0:
		return "; JSON has no comments"
	case strings.IndexAny(rest, "'“”‘’") == 0:
		return `; JSON takes only straight double quotes (")`
	case strings.HasPrefix(rest, ",") && strings.IndexAny(strings.TrimSpace(rest[1:]), "]}") == 0:
		return "; remove the comma after the last item"
	}
	return ""
}
