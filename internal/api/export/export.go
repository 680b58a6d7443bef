// Package export writes the history or the audit log as a file to download, for the API and the console alike.
package export

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"iter"
	"net/http"
	"strings"
	"unicode"

	"github.com/rackd/rackd/internal/api/exchange"
)

const bufferSize = 64 << 10

// Format is a kind of file, by its extension.
type Format string

// The formats.
const (
	CSV       Format = "csv"
	JSONLines Format = "jsonl"
)

// Table is a log whose rows have the type T, and in JSON the type Shown.
type Table[T, Shown any] struct {
	// Row is a row as JSON has it, in a list and in an export.
	Row func(T) Shown

	name   string
	header []string // a new column goes at the end
	cells  func(T) []string
}

// Send answers with the rows. It leaves a failure to exchange.Refusal, which breaks the connection
// if rows have already gone out.
func (t Table[T, Shown]) Send(w http.ResponseWriter, format Format, rows iter.Seq2[T, error]) error {
	contentType, write := "application/jsonl", t.writeJSONLines
	if format == CSV {
		contentType, write = "text/csv; charset=utf-8", t.writeCSV
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Disposition", `attachment; filename="`+t.name+"."+string(format)+`"`)
	out := bufio.NewWriterSize(exchange.Streaming(w), bufferSize)
	if err := write(out, rows); err != nil {
		return err
	}
	return out.Flush()
}

func (t Table[T, Shown]) writeJSONLines(out *bufio.Writer, rows iter.Seq2[T, error]) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for row, err := range rows {
		if err == nil {
			err = encoder.Encode(t.Row(row))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t Table[T, Shown]) writeCSV(out *bufio.Writer, rows iter.Seq2[T, error]) error {
	table := csv.NewWriter(out)
	if err := table.Write(t.header); err != nil {
		return err
	}
	for row, err := range rows {
		if err == nil {
			err = table.Write(inertCells(t.cells(row)))
		}
		if err != nil {
			return err
		}
	}
	table.Flush()
	return table.Error()
}

func inertCells(cells []string) []string {
	for i, cell := range cells {
		cells[i] = inert(cell)
	}
	return cells
}

// inert puts an apostrophe before text that a spreadsheet would run as a formula. Spreadsheets skip
// leading blanks, and some take the full-width signs too.
func inert(cell string) string {
	visible := strings.TrimLeftFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	if strings.IndexAny(visible, "=+-@＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}
