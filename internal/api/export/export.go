// Package export writes the history as a file to download, for the API and the console alike.
package export

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
)

const bufferSize = 64 << 10

type historyRows = iter.Seq2[rack.HistoryRow, error]

// Format is a kind of file.
type Format struct {
	contentType string
	file        string
	write       func(*bufio.Writer, historyRows) error
}

// The formats.
var (
	CSV       = Format{"text/csv; charset=utf-8", "history.csv", writeCSV}
	JSONLines = Format{"application/jsonl", "history.jsonl", writeJSONLines}
)

// Send answers with the rows. It leaves a failure to exchange.Refusal, which breaks the connection
// if rows have already gone out.
func (f Format) Send(w http.ResponseWriter, rows historyRows) error {
	w.Header().Set("Content-Type", f.contentType)
	w.Header().Set("Content-Disposition", `attachment; filename="`+f.file+`"`)
	out := bufio.NewWriterSize(exchange.Streaming(w), bufferSize)
	if err := f.write(out, rows); err != nil {
		return err
	}
	return out.Flush()
}

// Row is a history row as JSON has it, in a list and in an export.
func Row(row rack.HistoryRow) wire.HistoryRow {
	shown := wire.HistoryRow{
		Rack: row.Rack, Revision: row.Revision, Param: row.Param, Old: row.Old, New: row.New, Kind: wire.HistoryKind(row.Kind),
		Actor: row.Actor, OnBehalfOf: row.OnBehalfOf, Reason: row.Reason, Time: row.Time.UTC(),
	}
	if row.ActorID != "" {
		shown.ActorID = &row.ActorID
	}
	if row.ApplyID != "" {
		shown.ApplyID, shown.ApplyStatus = &row.ApplyID, new(string(row.ApplyStatus))
	}
	return shown
}

func writeJSONLines(out *bufio.Writer, rows historyRows) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for row, err := range rows {
		if err == nil {
			err = encoder.Encode(Row(row))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeCSV writes an unset value as an empty cell, which no stored value is.
func writeCSV(out *bufio.Writer, rows historyRows) error {
	table := csv.NewWriter(out)
	header := []string{"rack", "revision", "param", "old", "new", "kind", "apply_id", "actor", "reason", "time", "on_behalf_of", "apply_status", "actor_id"}
	if err := table.Write(header); err != nil {
		return err
	}
	text := func(value *string) string {
		if value == nil {
			return ""
		}
		return *value
	}
	for row, err := range rows {
		if err == nil {
			err = table.Write(inertCells(
				row.Rack, strconv.FormatInt(row.Revision, 10), row.Param, text(row.Old), text(row.New), string(row.Kind), row.ApplyID,
				row.Actor, row.Reason, row.Time.UTC().Format(time.RFC3339Nano), row.OnBehalfOf, string(row.ApplyStatus), row.ActorID,
			))
		}
		if err != nil {
			return err
		}
	}
	table.Flush()
	return table.Error()
}

func inertCells(cells ...string) []string {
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
