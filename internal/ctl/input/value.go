package input

import (
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxDepth is several times the depth of any parameter.
const maxDepth = 64

// A document copied from a chat or a wiki may bring its Markdown fence along.
const (
	fence     = "```"
	fenceHint = "; remove the " + fence + " lines around it"
)

type kind int

const (
	kindText    kind = iota
	kindLiteral      // a number or a boolean
	kindNull
	kindList
	kindMap
)

// value is a piece of a JSON or YAML document.
type value struct {
	kind  kind
	line  int
	key   string  // under which its map holds it
	text  string  // of a scalar, as it was spelled
	items []value // of a list or a map, in order
}

// isJSON goes by the file's name, and failing that by its first character.
func (f File) isJSON() bool {
	return extensionOf(f.Name) == ".json" || !isDocumentPath(f.Name) && opensJSON(f.Text)
}

func (f File) document() (value, error) {
	if f.isJSON() {
		return f.parseJSON()
	}
	return f.parseYAML()
}

// SyntaxError says where and why the file is not JSON or YAML, or is nil.
func (f File) SyntaxError() error {
	if f.isJSON() {
		_, err := f.parseJSON()
		return err
	}
	if _, err := yamlDocuments(f.Text); err != nil {
		return f.yamlError(err)
	}
	return nil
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
func (v value) appendJSON(out []byte) []byte {
	switch v.kind {
	case kindNull:
		return append(out, "null"...)
	case kindLiteral:
		return append(out, strings.ToLower(v.text)...)
	case kindText:
		return appendString(out, v.text)
	default:
		brackets := "[]"
		if v.kind == kindMap {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, item := range v.items {
			if i > 0 {
				out = append(out, ',')
			}
			if v.kind == kindMap {
				out = append(appendString(out, item.key), ':')
			}
			out = item.appendJSON(out)
		}
		return append(out, brackets[1])
	}
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always can be
	return append(out, quoted...)
}

func (f File) parseJSON() (value, error) {
	parser := jsonParser{Decoder: jsontext.NewDecoder(strings.NewReader(f.Text)), text: f.Text, line: 1}
	root, err := parser.value()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := f.lineOf(min(int(syntax.ByteOffset), len(strings.TrimRight(f.Text, " \t\n"))))
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return value{}, f.errorAt(line, "key %q is given twice", syntax.JSONPointer.LastToken())
		case errors.Is(err, io.ErrUnexpectedEOF):
			return value{}, f.errorAt(line, "not valid JSON: it ends too early")
		}
		return value{}, f.errorAt(line, "not valid JSON: %v%s", syntax.Err, jsonHint(f.Text[min(int(syntax.ByteOffset), len(f.Text)):]))
	}
	if err != nil {
		return value{}, f.errorAt(parser.line, "%v", err)
	}
	if rest := strings.TrimSpace(f.Text[parser.InputOffset():]); rest != "" {
		return value{}, f.errorAt(f.lineOf(strings.LastIndex(f.Text, rest)), "not valid JSON: more text follows the end of the document%s", jsonHint(rest))
	}
	return root, nil
}

// jsonHint names the habit behind a syntax error, given the text from the error on.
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

var errTooDeep = errors.New("it is nested too deeply")

type jsonParser struct {
	*jsontext.Decoder
	text    string
	line    int
	counted int64 // the offset up to which line has been counted
}

func (p *jsonParser) value() (value, error) {
	token, err := p.ReadToken()
	if err != nil {
		return value{}, err
	}
	p.line += strings.Count(p.text[p.counted:p.InputOffset()], "\n")
	p.counted = p.InputOffset()
	v := value{line: p.line, text: token.String()}
	switch token.Kind() {
	case '"':
		v.kind = kindText
	case 'n':
		v.kind = kindNull
	case '[':
		v.kind = kindList
		v.items, err = p.items(']')
	case '{':
		v.kind = kindMap
		v.items, err = p.items('}')
	default:
		v.kind = kindLiteral
	}
	return v, err
}

func (p *jsonParser) items(end jsontext.Kind) (items []value, err error) {
	if p.StackDepth() > maxDepth {
		return nil, errTooDeep
	}
	for p.PeekKind() != end {
		item, err := p.value()
		if key := item; err == nil && end == '}' {
			item, err = p.value()
			item.key, item.line = key.text, key.line
		}
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err = p.ReadToken()
	return items, err
}
