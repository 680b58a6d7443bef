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
	method   string
	status   int
	requests int     // requests of one connection in one round
	share    float64 // of pgbench's rate, at least
}

// A round of PATCH finds each rack idle, and so takes the slowest path: the values, their history,
// the apply and its job. That allows one request for each of 1,000 racks.
var routes = []route{
	{http.MethodGet, http.StatusOK, 1000, 0.25},
	{http.MethodPatch, http.StatusAccepted, 1000 / connections, 0.40},
}

// A dataset is a database of racks, with a replica in front of it and a script for each route.
type dataset struct {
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
	small, large := newDataset(s, pgbench, 1000), newDataset(s, pgbench, 10_000)
	for _, r := range routes {
		for round := range 1 + size(15, 3) {
			for _, d := range []*dataset{small, large} {
				ours, theirs := d.request(r), d.transact(r)
				if m := d.measured[r.method]; round > 0 { // the first warms the connections up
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

func newDataset(s *site, pgbench string, racks int) *dataset {
	b, name := s.b, fmt.Sprint("racks_", racks)
	_, err := s.connect("postgres").Exec(b.Context(), "CREATE DATABASE "+name)
	require.NoError(b, err)
	d := &dataset{
		racks: racks, url: s.postgres.URL(name), db: s.connect(name), pgbench: pgbench,
		scripts: map[string]script{}, measured: map[string]*rates{http.MethodGet: {}, http.MethodPatch: {}},
	}
	d.replica = s.serve("api", "DATABASE_URL="+d.url)
	s.fillRacks(d.replica, d.db, racks)

	// The sample's id, next revision and job id are numbers that no other parameter has.
	const sample, sampleID, revision, jobID = "rack-777", "777", "4243", "5153"
	d.exec(`UPDATE racks SET revision = ` + revision + ` - 1`)
	recorder := newRecorder(b, d.url)
	recorded := s.serve("api", "DATABASE_URL="+recorder.url)
	defer recorded.kill()
	// River asks what the database supports before its first insert, which the script must not repeat.
	_, err = recorded.raise(b.Context(), "rack-1", 3)
	require.NoError(b, err)
	d.exec(`SELECT setval('river_job_id_seq', ` + jobID + ` - 1)`)
	varying := map[string]string{sample: "('rack-' || :rack)", sampleID: ":rack", revision: ":revision", jobID: "currval('river_job_id_seq')"}
	recorder.take()
	_, err = recorded.GetParamsWithResponse(b.Context(), sample, nil)
	require.NoError(b, err)
	d.scripts[http.MethodGet] = scriptOf(b, d.db, recorder.take(), varying)
	apply, err := recorded.raise(b.Context(), sample, 3)
	require.NoError(b, err)
	varying[apply] = ":apply"
	d.scripts[http.MethodPatch] = scriptOf(b, d.db, recorder.take(), varying)
	return d
}

func (d *dataset) exec(sql string) {
	_, err := d.db.Exec(d.b.Context(), sql)
	require.NoError(d.b, err)
}

// stride shares no factor with the number of racks, so a round visits them out of order and none twice.
const stride = 7919

// begin ends the last round's applies, as workers would have, and returns where in the racks this round starts.
func (d *dataset) begin(r route) (first int) {
	if r.method == http.MethodPatch {
		d.exec(`UPDATE applies SET status = 'succeeded', finished_at = now() WHERE status = 'running';
			UPDATE racks SET live_apply = '', params = params - '` + perZone + `' WHERE live_apply <> ''; TRUNCATE river_job`)
		d.exec(`VACUUM ANALYZE racks, applies`)
	}
	d.rounds++
	return d.rounds * connections * r.requests
}

// request runs one round through rackd. It speaks HTTP by hand, so that it takes no more of the
// shared cores than pgbench does.
func (d *dataset) request(r route) float64 {
	first, ends := d.begin(r), make([]time.Time, connections*r.requests)
	status, body := fmt.Appendf(nil, "HTTP/1.1 %d ", r.status), ""
	if r.method == http.MethodPatch {
		body = `{"params":{"` + perZone + `":"3"}}`
	}
	each(d.b, connections, connections, func(_ context.Context, client int) error {
		conn, err := net.Dial("tcp", d.address)
		if err != nil {
			return err
		}
		defer conn.Close()
		replies := bufio.NewReader(conn)
		for i := client * r.requests; i < (client+1)*r.requests; i++ {
			if _, err := fmt.Fprintf(conn, "%s /v1/racks/rack-%d/params HTTP/1.1\r\nHost: rackd\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
				r.method, (first+i)*stride%d.racks+1, token, len(body), body); err != nil {
				return err
			}
			if err := readReply(replies, status); err != nil {
				return err
			}
			ends[i] = time.Now()
		}
		return nil
	})
	d.checkWritten(r)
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
func (d *dataset) transact(r route) float64 {
	b, first, dir, s := d.b, d.begin(r), d.b.TempDir(), d.scripts[r.method]
	text := fmt.Sprintf("\\set apply %d + :client_id * %d + :request\n\\set rack :apply * %d %% %d + 1\n\\set request :request + 1\n%s",
		first, r.requests, stride, d.racks, s.text)
	require.NoError(b, os.WriteFile(filepath.Join(dir, "script"), []byte(text), 0o600))
	run := exec.CommandContext(b.Context(), d.pgbench, slices.Concat(s.variables, []string{
		"--no-vacuum", "--protocol=prepared", "--jobs=2", fmt.Sprint("--client=", connections), fmt.Sprint("--transactions=", r.requests),
		"--define=request=0", fmt.Sprint("--define=revision=", d.rounds*10_000),
		"--file=" + filepath.Join(dir, "script"), "--log", "--log-prefix=" + filepath.Join(dir, "log"), d.url,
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
	require.Len(b, ends, connections*r.requests)
	d.checkWritten(r)
	return steadyRate(ends)
}

// checkWritten holds both sides to the same effect: each change has its value, apply, job and history row.
func (d *dataset) checkWritten(r route) {
	if r.method != http.MethodPatch {
		return
	}
	var whole int
	require.NoError(d.b, d.db.QueryRow(d.b.Context(), `SELECT count(*) FROM racks r
		JOIN applies a ON a.id = r.live_apply AND a.rack = r.name JOIN river_job j ON j.id = a.job_id
		JOIN history h ON (h.rack_id, h.param, h.revision, h.apply_id) = (r.id, $1, r.revision, a.id)
		WHERE r.params->>$1 = '3'`, perZone).Scan(&whole))
	require.Equal(d.b, connections*r.requests, whole)
}

// steadyRate leaves out the first quarter of a round, in which pgbench's new sessions prepare and
// plan, and the last tenth, in which connections run out of work.
func steadyRate(ends []time.Time) float64 {
	slices.SortFunc(ends, time.Time.Compare)
	from, to := len(ends)/4, len(ends)*9/10
	return float64(to-from) / ends[to].Sub(ends[from]).Seconds()
}
