// Package input reads what an operator gives rackctl: KEY=VALUE arguments, files of parameters,
// JSON and YAML documents, and times.
//
// It never reinterprets a value. What was typed reaches the server as that text, and the server
// alone decides whether it is valid.
package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/formats"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// maxText is the most that a request to the server may hold.
const maxText = 1 << 20

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// ErrEmpty is the cause for a file that holds only white space, or nothing.
var ErrEmpty = errors.New("it is empty")

// File is a text file, with "\n" ending its lines.
type File struct {
	Name string
	Text string
}

// ReadFile reads UTF-8, or whatever the file's byte order mark says.
func ReadFile(path string) (File, error) {
	if path == Stdin {
		return decode("standard input", os.Stdin)
	}
	source, err := os.Open(path)
	if err != nil {
		return File{}, unreadable(path, err)
	}
	defer source.Close()
	return decode(path, source)
}

func decode(name string, source io.Reader) (File, error) {
	// UTF-16 takes up to twice the bytes of UTF-8, and two more for its byte order mark.
	data, err := io.ReadAll(io.LimitReader(source, 2*(maxText+1)+2))
	if err != nil {
		return File{}, unreadable(name, err)
	}
	text, err := formats.Decode(data)
	if err != nil {
		return File{}, unreadable(name, err)
	}
	if len(text) > maxText {
		return File{}, fmt.Errorf("%s: it is larger than 1 MiB", name)
	}
	f := File{Name: name, Text: lineEnds.Replace(text)}
	if err := formats.CheckText(f.Text); err != nil {
		return File{}, f.errorAt(err.Line, "this is not UTF-8 text; save the file as UTF-8")
	}
	if at := strings.Index(f.Text, string(utf8.RuneError)); at >= 0 {
		return File{}, f.errorAt(f.lineOf(at), "it holds U+FFFD, the mark of a character that was lost; retype it, and save the file as UTF-8")
	}
	if at := strings.IndexFunc(f.Text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }); at >= 0 {
		return File{}, f.errorAt(f.lineOf(at), "it holds the control character %U; remove it", f.Text[at])
	}
	if strings.TrimSpace(f.Text) == "" {
		return File{}, fmt.Errorf("%s: %w", name, ErrEmpty)
	}
	return f, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", name, err)
}

func (f File) lineOf(offset int) int {
	return strings.Count(f.Text[:min(offset, len(f.Text))], "\n") + 1
}

func (f File) place(line int) string { return fmt.Sprintf("%s, line %d", f.Name, line) }

func (f File) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s: %s", f.place(line), fmt.Sprintf(format, args...))
}
