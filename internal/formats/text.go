// Package formats is the one reader of text, JSON and YAML, for rackctl's files and for what the
// server is sent. It imports no other package of rackd.
//
// A scalar keeps its spelling, so `on`, `010` and `1.10` reach the caller as they were typed.
package formats

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error says where and why some input cannot be read.
type Error struct {
	Kind         ErrorKind
	Line, Column int // they count from 1, and are 0 if unknown
	Offset       int // in bytes; an error in YAML has none
	Cause        string
	TooLarge     bool // it is Unsupported for its number of values
}

// ErrorKind lets a caller add a remedy that suits its users.
type ErrorKind int

// The kinds of Error.
const (
	Unsupported  ErrorKind = iota // well formed, but over a limit or against a rule of this package
	Malformed                     // not the format at all
	DuplicateKey                  // a map has the same key twice
)

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Cause)
}

func errorAt(text string, offset int, kind ErrorKind, format string, args ...any) *Error {
	before := text[:min(offset, len(text))]
	return &Error{
		Kind:   kind,
		Line:   strings.Count(before, "\n") + 1,
		Column: utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1,
		Offset: len(before),
		Cause:  fmt.Sprintf(format, args...),
	}
}

func tooLargeAt(text string, offset int, format string, limit int) *Error {
	err := errorAt(text, offset, Unsupported, format, limit)
	err.TooLarge = true
	return err
}

// Decode reads bytes as UTF-8, or as what their byte order mark says. CheckText validates the result.
func Decode(data []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}

// CheckText finds the first invalid UTF-8 or NUL, neither of which Postgres can store. The error's
// cause continues a sentence that begins with the name of the text.
func CheckText(text string) *Error {
	for offset, r := range text {
		switch {
		case r == 0:
			return errorAt(text, offset, Malformed, "contains a NUL character")
		case r == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)):
			return errorAt(text, offset, Malformed, "is not valid UTF-8")
		}
	}
	return nil
}

// IsText reports whether CheckText accepts the text.
func IsText(text string) bool { return CheckText(text) == nil }
