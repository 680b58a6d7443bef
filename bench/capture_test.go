package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"
)

// A statement is one execution of SQL, with its parameters as they went over the wire.
type statement struct {
	sql     string
	formats []int16
	values  [][]byte
}

// A recorder stands between a replica and Postgres, and notes what the replica executes. The
// baselines are made from that, so they cannot fall behind the store.
type recorder struct {
	url string

	mu    sync.Mutex
	trips [][]statement // by round trip
}

func newRecorder(b *testing.B, databaseURL string) *recorder {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { listener.Close() })
	u, err := url.Parse(databaseURL)
	require.NoError(b, err)
	database := u.Host
	u.Host = listener.Addr().String()
	r := &recorder{url: u.String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.relay(conn, database)
		}
	}()
	return r
}

// relay ends when either side hangs up. It passes a message on only after noting it.
func (r *recorder) relay(replica net.Conn, address string) {
	defer replica.Close()
	database, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer database.Close()
	go func() { _, _ = io.Copy(replica, database) }()

	var unsent bytes.Buffer
	messages := pgproto3.NewBackend(io.TeeReader(replica, &unsent), io.Discard)
	// The messages of a login cannot be distinguished without the server's side, and need not be.
	_ = messages.SetAuthType(pgproto3.AuthTypeSASLContinue)
	prepared := map[string]string{}
	var trip []statement
	for message, err := messages.ReceiveStartupMessage(); err == nil; message, err = messages.Receive() {
		switch m := message.(type) {
		case *pgproto3.Parse:
			prepared[m.Name] = m.Query
		case *pgproto3.Bind:
			bound := statement{sql: prepared[m.PreparedStatement], formats: slices.Clone(m.ParameterFormatCodes)}
			for _, value := range m.Parameters {
				bound.values = append(bound.values, slices.Clone(value))
			}
			if !occasional.MatchString(bound.sql) {
				trip = append(trip, bound)
			}
		case *pgproto3.Query:
			if m.String == "begin" { // the others set up a session, or ping it
				r.note([]statement{{sql: m.String}})
			}
		case *pgproto3.Sync:
			r.note(trip)
			trip = nil
		}
		if _, err := unsent.WriteTo(database); err != nil {
			return
		}
	}
}

// occasional matches what the store sends for a few requests only: the lookup of a token that has
// left the cache, and the workers' wake-up. The baseline leaves out both.
var occasional = regexp.MustCompile(`FROM tokens|FROM sessions|pg_notify`)

func (r *recorder) note(trip []statement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if trip != nil {
		r.trips = append(r.trips, trip)
	}
}

// take returns what has been noted since the last call.
func (r *recorder) take() (trips [][]statement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	trips, r.trips = r.trips, nil
	return trips
}

// A script is what pgbench needs to send the same statements in the same round trips.
type script struct {
	text      string
	variables []string // as flags
}

var placeholder = regexp.MustCompile(`\$\d+`)

// scriptOf keeps each recorded parameter, unless varying gives a pgbench expression for its text.
func scriptOf(b *testing.B, db *pgx.Conn, trips [][]statement, varying map[string]string) (s script) {
	require.NotEmpty(b, trips)
	for _, trip := range trips {
		var text string
		for _, bound := range trip {
			description, err := db.PgConn().Prepare(b.Context(), "", bound.sql, nil)
			require.NoError(b, err)
			text += placeholder.ReplaceAllStringFunc(bound.sql, func(number string) string {
				n, _ := strconv.Atoi(number[1:])
				value, kind := asText(b, db, bound, n-1, description.ParamOIDs[n-1])
				switch {
				case bound.values[n-1] == nil:
					return "NULL::" + kind
				case len(value) == 0: // which pgbench cannot define
					return "''::" + kind
				}
				name := fmt.Sprint("v", len(s.variables))
				s.variables = append(s.variables, "--define="+name+"="+string(value))
				return cmp.Or(varying[string(value)], ":"+name) + "::" + kind
			}) + ";\n"
		}
		if len(trip) > 1 {
			text = "\\startpipeline\n" + text + "\\endpipeline\n"
		}
		s.text += text
	}
	return s
}

// asText has Postgres turn a parameter, which may be binary, into text, and name its type.
func asText(b *testing.B, db *pgx.Conn, bound statement, i int, oid uint32) (value []byte, kind string) {
	result := db.PgConn().ExecParams(b.Context(), `SELECT $1, pg_typeof($1)`, bound.values[i:i+1], []uint32{oid}, bound.formats[i:i+1], nil).Read()
	require.NoError(b, result.Err)
	return result.Rows[0][0], string(result.Rows[0][1])
}
