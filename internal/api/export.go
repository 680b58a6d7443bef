package api

import (
	"bufio"
	"context"
	"encoding/csv"
	"encoding/json"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rackd/rackd/internal/rack"
)

const exportBuffer = 64 << 10

type historyRows = iter.Seq2[rack.HistoryRow, error]

// export is a format for the whole history.
type export struct {
	contentType string
	file        string
	write       func(*bufio.Writer, historyRows) error
}

func preferredExport(ctx context.Context) (export, bool) {
	switch preferred(ctx, "text/csv", "application/jsonl", "application/x-ndjson") {
	case "text/csv":
		return export{"text/csv; charset=utf-8", "history.csv", writeCSV}, true
	case "application/jsonl", "application/x-ndjson":
		return export{"application/jsonl", "history.jsonl", writeJSONLines}, true
	}
	return export{}, false
}

// stream leaves a failure to refuse, which breaks the connection if rows have already gone out.
func (e export) stream(rows historyRows) stream {
	return func(w http.ResponseWriter) error {
		w.Header().Set("Content-Type", e.contentType)
		w.Header().Set("Content-Disposition", `attachment; filename="`+e.file+`"`)
		out := bufio.NewWriterSize(patient{w}, exportBuffer)
		if err := e.write(out, rows); err != nil {
			return err
		}
		return out.Flush()
	}
}

func writeJSONLines(out *bufio.Writer, rows historyRows) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for row, err := range rows {
		if err == nil {
			err = encoder.Encode(historyRowOf(row))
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
	header := []string{"rack", "revision", "param", "old", "new", "kind", "apply_id", "actor", "reason", "time", "on_behalf_of", "apply_status"}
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
			err = table.Write(each([]string{
				row.Rack, strconv.FormatInt(row.Revision, 10), row.Param, text(row.Old), text(row.New), string(row.Kind), row.ApplyID,
				row.Actor, row.Reason, row.Time.UTC().Format(time.RFC3339Nano), row.OnBehalfOf, string(row.ApplyStatus),
			}, inert))
		}
		if err != nil {
			return err
		}
	}
	table.Flush()
	return table.Error()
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
