package bench

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// A route is one of the two measured requests.
type route struct {
	method string
	status int
	turns  int     // requests of one connection in one round
	share  float64 // of pgbench's rate, at least
}

// A round of PATCH finds each rack idle, and so takes the dearest path: the values, their history,
// the apply and its job. That allows one request for each of 1,000 racks.
var routes = []route{
	{http.MethodGet, http.StatusOK, 1000, 0.25},
	{http.MethodPatch, http.StatusAccepted, 1000 / connections, 0.40},
}

// A shelf is a database of racks, with a replica in front of it and a script for each route.
type shelf struct {
	*replica
	racks    int
	url      string
	db       *pgx.Conn
	pgbench  string
	scripts  map[string]script
	rounds   int
	measured map[string]*rates
}

// rates are requests and transactions a second, round by round.
type rates struct{ rackd, pgbench []float64 }

// BenchmarkParams runs rackd and pgbench in turn, on 1,000 racks and on 10,000.
func BenchmarkParams(b *testing.B) {
	pgbench := tool(b, "pgbench", "sudo apt-get install postgresql", "brew install postgresql@17",
		"../.tools/postgres/bin", "/opt/rackd/postgres/bin", "/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql*/bin")
	s := newSite(b)
	small, large := newShelf(s, pgbench, 1000), newShelf(s, pgbench, 10_000)
	for _, r := range routes {
		for round := range 1 + size(15, 3) {
			for _, sh := range []*shelf{small, large} {
				ours, theirs := sh.request(r), sh.transact(r)
				if m := sh.measured[r.method]; round > 0 { // the first warms the connections up
					m.rackd, m.pgbench = append(m.rackd, ours), append(m.pgbench, theirs)
				}
			}
		}
		at1000, at10000 := small.measured[r.method], large.measured[r.method]
		reportRate(r.method+" params, 16 connections", at1000.rackd, "pgbench", at1000.pgbench, r.share)
		reportRate("  at 10,000 racks", at10000.rackd, "at 1,000", at1000.rackd, 0.8)
	}
}

// reportRate takes the median of the ratios of neighbouring rounds, which a change in the machine's load moves least.
func reportRate(name string, measured []float64, against string, baseline []float64, least float64) {
	ratios := make([]float64, len(measured))
	for i := range ratios {
		ratios[i] = measured[i] / baseline[i]
	}
	report(figure{name, fmt.Sprintf("%.0f/s, %.2f x (%.2f to %.2f)", median(measured), median(ratios), slices.Min(ratios), slices.Max(ratios)),
		fmt.Sprintf("%s: %.0f/s", against, median(baseline)), fmt.Sprintf("at least %.2f x", least), median(ratios) >= least})
}

func newShelf(s *site, pgbench string, racks int) *shelf {
	b, name := s.b, fmt.Sprint("racks_", racks)
	_, err := s.connect("postgres").Exec(b.Context(), "CREATE DATABASE "+name)
	require.NoError(b, err)
	sh := &shelf{
		racks: racks, url: s.postgres.URL(name), db: s.connect(name), pgbench: pgbench,
		scripts: map[string]script{}, measured: map[string]*rates{http.MethodGet: {}, http.MethodPatch: {}},
	}
	sh.replica = s.serve("api", "DATABASE_URL="+sh.url)
	s.fillRacks(sh.replica, sh.db, racks)

	// The sample's id, next revision and job id are numbers that no other parameter has.
	const sample, sampleID, revision, jobID = "rack-777", "777", "4243", "5153"
	sh.exec(`UPDATE racks SET revision = ` + revision + ` - 1`)
	sh.exec(`SELECT setval('river_job_id_seq', ` + jobID + ` - 1)`)
	recorder := newRecorder(b, sh.url)
	recorded := s.serve("api", "DATABASE_URL="+recorder.url)
	defer recorded.kill()
	varying := map[string]string{sample: "('rack-' || :rack)", sampleID: ":rack", revision: ":revision", jobID: "currval('river_job_id_seq')"}
	recorder.take()
	_, err = recorded.GetParamsWithResponse(b.Context(), sample, nil)
	require.NoError(b, err)
	sh.scripts[http.MethodGet] = scriptOf(b, sh.db, recorder.take(), varying)
	apply, err := recorded.raise(b.Context(), sample, 3)
	require.NoError(b, err)
	varying[apply] = ":apply"
	sh.scripts[http.MethodPatch] = scriptOf(b, sh.db, recorder.take(), varying)
	return sh
}

func (sh *shelf) exec(sql string) {
	_, err := sh.db.Exec(sh.b.Context(), sql)
	require.NoError(sh.b, err)
}

// stride shares no factor with the number of racks, so a round visits them out of order and none twice.
const stride = 7919

// begin ends the last round's applies, as workers would have, and returns where in the racks this round starts.
func (sh *shelf) begin(r route) (first int) {
	if r.method == http.MethodPatch {
		sh.exec(`UPDATE applies SET status = 'succeeded', finished_at = now() WHERE status = 'running';
			UPDATE racks SET live_apply = '', params = params - '` + perZone + `' WHERE live_apply <> ''; TRUNCATE river_job`)
		sh.exec(`VACUUM ANALYZE racks, applies`)
	}
	sh.rounds++
	return sh.rounds * connections * r.turns
}

// request runs one round through rackd. It speaks HTTP by hand, so that it takes no more of the
// shared cores than pgbench does.
func (sh *shelf) request(r route) float64 {
	first, ends := sh.begin(r), make([]time.Time, connections*r.turns)
	status, body := fmt.Appendf(nil, "HTTP/1.1 %d ", r.status), ""
	if r.method == http.MethodPatch {
		body = `{"params":{"` + perZone + `":"3"}}`
	}
	each(sh.b, connections, connections, func(_ context.Context, client int) error {
		conn, err := net.Dial("tcp", sh.address)
		if err != nil {
			return err
		}
		defer conn.Close()
		replies := bufio.NewReader(conn)
		for i := client * r.turns; i < (client+1)*r.turns; i++ {
			if _, err := fmt.Fprintf(conn, "%s /v1/racks/rack-%d/params HTTP/1.1\r\nHost: rackd\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
				r.method, (first+i)*stride%sh.racks+1, token, len(body), body); err != nil {
				return err
			}
			if err := readReply(replies, status); err != nil {
				return err
			}
			ends[i] = time.Now()
		}
		return nil
	})
	sh.checkWritten(r)
	return steadyRate(ends)
}

// readReply reads a reply whole, and requires that its first line begins with status.
func readReply(replies *bufio.Reader, status []byte) error {
	line, err := replies.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, status) {
		rest, _ := replies.Peek(replies.Buffered())
		return fmt.Errorf("%s%s", line, rest)
	}
	length := -1
	for err == nil && len(line) > len("\r\n") {
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length:")); ok {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		}
		line, err = replies.ReadSlice('\n')
	}
	if err == nil {
		_, err = replies.Discard(length) // which fails if there was no length
	}
	return err
}

// transact runs one round through pgbench.
func (sh *shelf) transact(r route) float64 {
	b, first, dir, s := sh.b, sh.begin(r), sh.b.TempDir(), sh.scripts[r.method]
	text := fmt.Sprintf("\\set apply %d + :client_id * %d + :turn\n\\set rack :apply * %d %% %d + 1\n\\set turn :turn + 1\n%s",
		first, r.turns, stride, sh.racks, s.text)
	require.NoError(b, os.WriteFile(filepath.Join(dir, "script"), []byte(text), 0o600))
	run := exec.CommandContext(b.Context(), sh.pgbench, slices.Concat(s.variables, []string{
		"--no-vacuum", "--protocol=prepared", "--jobs=2", fmt.Sprint("--client=", connections), fmt.Sprint("--transactions=", r.turns),
		"--define=turn=0", fmt.Sprint("--define=revision=", sh.rounds*10_000),
		"--file=" + filepath.Join(dir, "script"), "--log", "--log-prefix=" + filepath.Join(dir, "log"), sh.url,
	})...)
	out, err := run.CombinedOutput()
	require.NoError(b, err, "%s\n%s", out, text)

	var ends []time.Time
	logs, _ := filepath.Glob(filepath.Join(dir, "log*"))
	for _, log := range logs {
		lines, err := os.ReadFile(log)
		require.NoError(b, err)
		for line := range strings.Lines(string(lines)) {
			var skipped, second, microsecond int64
			_, err := fmt.Sscan(line, &skipped, &skipped, &skipped, &skipped, &second, &microsecond)
			require.NoError(b, err)
			ends = append(ends, time.Unix(second, microsecond*1000))
		}
	}
	require.Len(b, ends, connections*r.turns)
	sh.checkWritten(r)
	return steadyRate(ends)
}

// checkWritten holds both sides to the same effect: each change has its value, apply, job and history row.
func (sh *shelf) checkWritten(r route) {
	if r.method != http.MethodPatch {
		return
	}
	var whole int
	require.NoError(sh.b, sh.db.QueryRow(sh.b.Context(), `SELECT count(*) FROM racks r
		JOIN applies a ON a.id = r.live_apply AND a.rack = r.name JOIN river_job j ON j.id = a.job_id
		JOIN history h ON (h.rack_id, h.param, h.revision, h.apply_id) = (r.id, $1, r.revision, a.id)
		WHERE r.params->>$1 = '3'`, perZone).Scan(&whole))
	require.Equal(sh.b, connections*r.turns, whole)
}

// steadyRate leaves out the first quarter of a round, in which pgbench's new sessions prepare and
// plan, and the last tenth, in which connections run out of work.
func steadyRate(ends []time.Time) float64 {
	slices.SortFunc(ends, time.Time.Compare)
	from, to := len(ends)/4, len(ends)*9/10
	return float64(to-from) / ends[to].Sub(ends[from]).Seconds()
}
