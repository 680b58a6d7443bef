package params

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rackd/rackd/internal/wording"
)

// maxDepth is several times the depth of any Karpenter spec.
const maxDepth = 32

// A shape is what a JSON parameter holds.
type shape struct {
	name  string // with its article
	empty string // the document that clears the parameter
	check parser // of a compact document of this shape
}

var anObject = shape{"a JSON object", "{}", withinSize}

func withinSize(compact string) (string, []problem) {
	if len(compact) > MaxDocumentBytes {
		return refuse("is %d bytes as compact JSON, over the limit of %d KiB", len(compact), MaxDocumentBytes>>10)
	}
	return compact, nil
}

func listOfAtMost(count int) shape {
	return shape{"a JSON list", "[]", func(compact string) (string, []problem) {
		if n := len(entries(compact)); n > count {
			return refuse("has %d entries, over the limit of %d", n, count)
		}
		return withinSize(compact)
	}}
}

func entries(list string) (found []json.RawMessage) {
	_ = json.Unmarshal([]byte(list), &found) // an unset parameter has no entries
	return found
}

// document is JSON, raw or in base64. It reads as compact JSON text, which is empty when unset.
func document(s shape) syntax[string] {
	return syntax[string]{kind: TypeJSON, decode: verbatim, parse: func(text string) (string, []problem) {
		if !opensJSON(text) {
			if strings.HasSuffix(strings.ToLower(text), ".json") {
				return refuse("is the file name %s, but the server opens no files: "+
					"the client must read the file and send its contents, as rackctl does", wording.Quote(text))
			}
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
			if err != nil || !opensJSON(trim(string(decoded))) {
				return refuse("must be %s, as UTF-8 text or in base64, not %s", s.name, wording.Quote(text))
			}
			text = trim(string(decoded))
		}
		compact, offset, err := compactJSON(text)
		switch {
		case err != nil:
			return refuse("is not valid JSON at %s: %v", position(text, offset), err)
		case compact[0] != s.empty[0]:
			return refuse("must be %s, written between %c and %c", s.name, s.empty[0], s.empty[1])
		case compact == s.empty:
			return "", nil
		}
		return s.check(compact)
	}}
}

func opensJSON(text string) bool {
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}

// compactJSON rewrites one object or list with no spaces and the fewest escapes, keeping the order
// of keys and the spelling of numbers. With an error it returns the offset of the cause.
func compactJSON(text string) (compact string, offset int, err error) {
	var out bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(strings.NewReader(text)), jsontext.NewEncoder(&out)
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			offset, err := syntaxCause(err)
			return "", offset, err
		}
		offset = int(decoder.InputOffset())
		if token.Kind() == '"' && strings.ContainsRune(token.String(), 0) {
			return "", offset - 1, errors.New(`a NUL character (\u0000) in the string that ends here`)
		}
		if decoder.StackDepth() > maxDepth {
			return "", offset - 1, fmt.Errorf("more than %d levels of nesting", maxDepth)
		}
		if err := encoder.WriteToken(token); err != nil {
			return "", offset, err
		}
		if decoder.StackDepth() == 0 {
			break
		}
	}
	if rest := strings.TrimLeft(text[offset:], " \t\r\n"); rest != "" {
		return "", len(text) - len(rest), errors.New("more text after the end of the document")
	}
	return strings.TrimSpace(out.String()), 0, nil
}

func syntaxCause(err error) (offset int, cause error) {
	syntactic, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return 0, err
	case errors.Is(err, jsontext.ErrDuplicateName):
		cause = fmt.Errorf("duplicate key %s", wording.Quote(syntactic.JSONPointer.LastToken()))
	case errors.Is(err, io.ErrUnexpectedEOF):
		cause = errors.New("the document ends too early")
	default:
		cause = syntactic.Err
	}
	return int(syntactic.ByteOffset), cause
}

func position(text string, offset int) string {
	before := text[:min(offset, len(text))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1)
}
