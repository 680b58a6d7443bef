package export

import (
	"errors"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
)

type historyRows = iter.Seq2[rack.HistoryRow, error]

var formats = []Format{CSV, JSONLines}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal, status := exchange.Refusal(w, r, err)
	http.Error(w, refusal.Detail, status)
}

// download serves an export of rows from a server whose write timeout has passed before it begins.
func download(t *testing.T, format Format, rows historyRows) (status int, body string, err error) {
	router := chi.NewRouter()
	router.Use(exchange.Record(slog.New(slog.DiscardHandler), nil, refuse))
	router.Get("/", func(w http.ResponseWriter, r *http.Request) {
		if err := History.Send(w, format, rows); err != nil {
			exchange.AllowWriting(w, 0)
			refuse(w, r, err)
		}
	})
	server := httptest.NewUnstartedServer(router)
	server.Config.WriteTimeout = time.Nanosecond
	server.Start()
	defer server.Close()

	resp, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	defer resp.Body.Close()
	read, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(read), err
}

// rowsThen yields n rows, and then the failure if there is one.
func rowsThen(n int, failure error) historyRows {
	return func(yield func(rack.HistoryRow, error) bool) {
		for range n {
			if !yield(rack.HistoryRow{Rack: "prod", Reason: strings.Repeat("x", 100)}, nil) {
				return
			}
		}
		if failure != nil {
			yield(rack.HistoryRow{}, failure)
		}
	}
}

func TestAnExportOutlastsTheWriteTimeout(t *testing.T) {
	t.Parallel()
	for _, format := range formats {
		_, body, err := download(t, format, rowsThen(5000, nil))
		require.NoError(t, err)
		require.Equal(t, 5000, strings.Count(body, "prod"))
	}
}

func TestAFailedExportNeverLooksComplete(t *testing.T) {
	t.Parallel()
	for _, format := range formats {
		status, body, err := download(t, format, rowsThen(5000, errors.New("lost")))
		require.Equal(t, http.StatusOK, status)
		require.Contains(t, body, "prod", "rows go out before the last one is read")
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)

		status, body, err = download(t, format, rowsThen(1, errors.New("lost")))
		require.NoError(t, err)
		require.Equal(t, http.StatusInternalServerError, status)
		require.NotContains(t, body, "prod")
	}
}

func TestFormulasStayText(t *testing.T) {
	t.Parallel()
	for _, formula := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1", "  =1", "\u200b=1", "＝1"} {
		require.Equal(t, "'"+formula, inert(formula))
	}
	for _, text := range []string{"", "a=b", "10%", "ops@example.com", "2026-03-01", `{"a":-1}`} {
		require.Equal(t, text, inert(text))
	}
}
