// Package display draws rackd's answers for people.
//
// Everything that a Printer writes goes through Clean first, so text from a server, a cluster or
// another user can neither drive the terminal nor pose as a line of its own.
package display

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Tone is a colour, as the parameter of its escape sequence.
type Tone string

// The tones.
const (
	Plain  Tone = ""
	Bold   Tone = "1"
	Dim    Tone = "2"
	Red    Tone = "31"
	Green  Tone = "32"
	Yellow Tone = "33"
	Cyan   Tone = "36"
)

// Printer writes to one stream. On a terminal it adds colour, and wraps prose at the width.
type Printer struct {
	w        io.Writer
	terminal *os.File // nil if w is not one
	colour   bool
	err      error
	live     int // the lines that the next write erases
}

// New makes a printer. It honours NO_COLOR, and takes TERM=dumb for no terminal.
func New(w io.Writer) *Printer {
	p := &Printer{w: w}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal, p.colour = file, os.Getenv("NO_COLOR") == ""
	}
	return p
}

// IsTerminal reports whether Live has any effect.
func (p *Printer) IsTerminal() bool { return p.terminal != nil }

// Err is the first write that failed.
func (p *Printer) Err() error { return p.err }

func isUnsafe(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clean spells out the characters that a terminal would act on, as in \x1b and \n.
func Clean(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if isUnsafe(r) {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

func (p *Printer) write(text string) {
	if p.live > 0 {
		text, p.live = fmt.Sprintf("\r\x1b[%dA\x1b[J", p.live)+text, 0
	}
	if p.err == nil {
		_, p.err = io.WriteString(p.w, text)
	}
}

// paint takes text that is already clean.
func (p *Printer) paint(tone Tone, text string) string {
	if !p.colour || tone == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// size is the terminal's, or zero.
func (p *Printer) size() (width, height int) {
	if p.terminal != nil {
		width, height, _ = term.GetSize(int(p.terminal.Fd()))
	}
	return width, height
}

// Line writes one line, and never wraps it.
func (p *Printer) Line(format string, args ...any) { p.Toned(Plain, format, args...) }

// Toned is Line in a colour.
func (p *Printer) Toned(tone Tone, format string, args ...any) {
	p.write(p.paint(tone, Clean(fmt.Sprintf(format, args...))) + "\n")
}

// Blank writes an empty line.
func (p *Printer) Blank() { p.write("\n") }

// Prompt writes a question and stays on its line.
func (p *Printer) Prompt(question string) { p.write(p.paint(Bold, Clean(question)) + " ") }

// Outcome writes a line such as "Updating parameters... OK".
func (p *Printer) Outcome(action string, tone Tone, outcome string) {
	p.write(Clean(action) + "... " + p.paint(tone, Clean(outcome)) + "\n")
}

// Tagged writes a coloured tag and then text. It is not wrapped, since it may hold a command to copy.
func (p *Printer) Tagged(tone Tone, tag, text string) {
	p.write(p.paint(tone, Clean(tag)) + " " + Clean(text) + "\n")
}

// Prose writes text after a coloured lead, and on a terminal wraps it to hang under its first word.
func (p *Printer) Prose(tone Tone, lead, text string) {
	lead, text = Clean(lead), Clean(text)
	indent := utf8.RuneCountInString(lead)
	if width, _ := p.size(); width > indent+20 {
		text = strings.Join(wrap(text, min(width-1, 120)-indent), "\n"+strings.Repeat(" ", indent))
	}
	p.write(p.paint(tone, lead) + text + "\n")
}

func wrap(text string, width int) (lines []string) {
	for _, word := range strings.Fields(text) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// Table aligns rows under a header, which may be nil.
func (p *Printer) Table(header []string, rows [][]string) {
	if header == nil {
		p.table("", Plain, rows)
		return
	}
	p.table("", Bold, append([][]string{header}, rows...))
}

func (p *Printer) table(indent string, first Tone, rows [][]string) {
	for i, line := range align(rows) {
		if i == 0 {
			line = p.paint(first, line)
		}
		p.write(indent + line + "\n")
	}
}

// align makes a clean line of each row.
func align(rows [][]string) (lines []string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, Clean(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	columns.Flush()
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

// Live shows lines on a terminal until the next write erases them.
func (p *Printer) Live(lines []string) {
	if p.terminal == nil {
		return
	}
	width, height := p.size()
	if width < 2 || height < 3 {
		width, height = 80, 24
	}
	// A line that wrapped or scrolled away could not be erased.
	lines = lines[max(0, len(lines)-(height-2)):]
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(Clip(Clean(line), width-1) + "\n")
	}
	p.write(text.String())
	p.live = len(lines)
}

// JSON writes a value, indented. Unsafe characters become \u escapes, which parsers read back.
func (p *Printer) JSON(value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	var safe strings.Builder
	for _, r := range text.String() {
		if r != '\n' && isUnsafe(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	p.write(safe.String())
	return p.err
}

// Copy passes on a document such as an export: byte for byte to a file or a pipe, cleaned to a terminal.
func (p *Printer) Copy(document io.Reader) error {
	if file, ok := p.w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		_, err := io.Copy(p.w, document)
		return err
	}
	for lines := bufio.NewReader(document); p.err == nil; {
		line, err := lines.ReadString('\n')
		if line != "" {
			p.Line("%s", strings.TrimRight(line, "\r\n"))
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return p.err
}
