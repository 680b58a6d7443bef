package formats

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const jsonSpace = " \t\r\n"

// ParseJSON reads one JSON document.
func ParseJSON(text string) (Value, *Error) {
	open := []Value{{Kind: List}} // the unfinished lists and maps, after a list that receives the document
	var key Value
	line, counted := 1, 0
	err := scanJSON(text, jsonRules{maxDepth: MaxDepth, maxValues: MaxValues, allowNUL: true}, func(token jsontext.Token, d *jsontext.Decoder) {
		end := int(d.InputOffset())
		line, counted = line+strings.Count(text[counted:end], "\n"), end
		if kind, length := d.StackIndex(d.StackDepth()); token.Kind() == '"' && kind == '{' && length%2 == 1 {
			key = Value{Line: line, Key: token.String()}
			return
		}
		v := Value{Line: line}
		if open[len(open)-1].Kind == Map {
			v = key
		}
		switch token.Kind() {
		case '[', '{':
			if v.Kind = List; token.Kind() == '{' {
				v.Kind = Map
			}
			open = append(open, v)
			return
		case ']', '}':
			v, open = open[len(open)-1], open[:len(open)-1]
		case '"':
			v.Kind, v.Text = String, token.String()
		case 'n':
			v.Kind, v.Text = Null, token.String()
		default:
			v.Kind, v.Text = Literal, token.String()
		}
		parent := &open[len(open)-1]
		parent.Items = append(parent.Items, v)
	})
	if err != nil {
		return Value{}, err
	}
	return open[0].Items[0], nil
}

// CompactJSON rewrites one JSON document with no spaces and the fewest escapes. It keeps the order
// of keys and the spelling of numbers, and refuses a NUL in a string.
func CompactJSON(text string, maxDepth int) (string, *Error) {
	var out bytes.Buffer
	encoder := jsontext.NewEncoder(&out)
	err := scanJSON(text, jsonRules{maxDepth: maxDepth}, func(token jsontext.Token, _ *jsontext.Decoder) {
		_ = encoder.WriteToken(token) // the decoder has accepted it under the same rules
	})
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(out.String()), nil
}

// The outer levels of a request are decoded into Go values, which take many times the room of their text.
// Documents within it lie deeper, and stay text until their size has been checked.
const (
	outerLevels     = 3
	maxOuterEntries = 1000
)

// CheckJSON checks the syntax of one JSON request, and refuses a NUL in a string and overlong lists and
// objects in its outer levels. It leaves duplicate keys to UnmarshalJSON.
func CheckJSON(text string) *Error {
	return scanJSON(text, jsonRules{request: true, options: deferredChecks}, func(jsontext.Token, *jsontext.Decoder) {})
}

type jsonRules struct {
	maxDepth  int // 0 leaves the limit to the library
	maxValues int // 0: any number
	request   bool
	allowNUL  bool
	options   jsontext.Options
}

// scanJSON calls visit after it reads each token of a document.
func scanJSON(text string, rules jsonRules, visit func(jsontext.Token, *jsontext.Decoder)) *Error {
	decoder := jsontext.NewDecoder(strings.NewReader(text), rules.options)
	for values := 0; ; {
		token, err := decoder.ReadToken()
		end := int(decoder.InputOffset())
		parent, entries := decoder.StackIndex(decoder.StackDepth())
		isKey := parent == '{' && entries%2 == 1
		if parent == '{' {
			entries /= 2
		}
		if !isKey && token.Kind() != ']' && token.Kind() != '}' {
			values++
		}
		switch {
		case err != nil:
			return jsonError(text, err)
		case !rules.allowNUL && token.Kind() == '"' && !IsText(token.String()):
			return errorAt(text, end-1, Unsupported, `a NUL character (\u0000) in the string that ends here`)
		case rules.maxDepth > 0 && decoder.StackDepth() > rules.maxDepth:
			return errorAt(text, end-1, Unsupported, tooDeep, rules.maxDepth)
		case rules.maxValues > 0 && values > rules.maxValues:
			return tooLargeAt(text, end-1, tooMany, rules.maxValues)
		case rules.request && decoder.StackDepth() <= outerLevels && entries > maxOuterEntries:
			return tooLargeAt(text, end-1, "a list or an object with more than %d entries", maxOuterEntries)
		}
		visit(token, decoder)
		if decoder.StackDepth() > 0 {
			continue
		}
		if rest := strings.TrimLeft(text[end:], jsonSpace); rest != "" {
			return errorAt(text, len(text)-len(rest), Malformed, "more text after the end of the document")
		}
		return nil
	}
}

func jsonError(text string, err error) *Error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok, errors.Is(err, io.ErrUnexpectedEOF): // empty text gives a bare io.EOF
		return errorAt(text, len(strings.TrimRight(text, jsonSpace)), Malformed, "the document ends too early")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return errorAt(text, int(syntax.ByteOffset), DuplicateKey, "duplicate key %.60q", syntax.JSONPointer.LastToken())
	}
	return errorAt(text, int(syntax.ByteOffset), Malformed, "%v", syntax.Err)
}
