package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// cappedServer is the real program, with 1 GiB for its data.
type cappedServer struct {
	t   *testing.T
	url string
	pid int
	log *racktest.Output
}

// startCapped builds the program afresh, since the race detector's memory alone would not fit under the cap.
func startCapped(t *testing.T, env *racktest.Env) cappedServer {
	prlimit, err := exec.LookPath("prlimit")
	require.NoError(t, err, "install util-linux")
	binary := filepath.Join(t.TempDir(), "rackd")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-race=false", "-o", binary, "../cmd/server").CombinedOutput()
	require.NoError(t, err, "%s", built)

	s := cappedServer{t: t, log: &racktest.Output{}}
	cmd := exec.CommandContext(t.Context(), prlimit, fmt.Sprint("--data=", 1<<30), binary, "serve")
	cmd.Env = append(env.Cloud.Env(), "HOME="+t.TempDir(), "AWS_EC2_METADATA_DISABLED=true", "DATABASE_URL="+env.DatabaseURL,
		"RACKD_LISTEN=127.0.0.1:0", "RACKD_LOG_FORMAT=json", "RACKD_RATE_LIMIT=0", "RACKD_DRIFT_INTERVAL=0",
		// Linked with the C library, each thread's stack takes 8 MB of the cap, so a large machine would use it up.
		"GOMAXPROCS=4")
	cmd.Stderr, cmd.SysProcAttr = s.log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it
	started := regexp.MustCompile(`"msg":"started","url":"([^"]+)"`)
	racktest.Until(t, "the capped server to start", func() bool { return started.MatchString(s.log.String()) })
	s.url, s.pid = started.FindStringSubmatch(s.log.String())[1], cmd.Process.Pid
	return s
}

// A crowd is clients that all do the same thing, and then leave their connections open.
type crowd struct {
	name    string
	clients int
	request func(client int) (head, body string)
	// statuses are the answers that the clients may get, of which they read only the first line.
	// With none, they wait for no answer.
	statuses []int
}

// arrive returns once each client has had the start of its answer, or has sent all that the server takes.
func (s cappedServer) arrive(c crowd) {
	var clients sync.WaitGroup
	for i := range c.clients {
		clients.Go(func() {
			conn, err := dialNarrow(s.t, s.url)
			if !assert.NoError(s.t, err, c.name) {
				return
			}
			if c.statuses == nil {
				_ = conn.SetDeadline(time.Now().Add(3 * time.Second)) // the writes show if it failed
			}
			head, body := c.request(i)
			// The server may refuse a request, or close its connection, before it has all been sent.
			_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(head), io.LimitReader(strings.NewReader(body), int64(len(body)))))
			if c.statuses == nil {
				return
			}
			line, err := bufio.NewReader(conn).ReadString('\n')
			if assert.NoError(s.t, err, c.name) {
				status, _ := strconv.Atoi(strings.Fields(line)[1])
				assert.Contains(s.t, c.statuses, status, c.name)
			}
		})
	}
	clients.Wait()
}

func TestNoMixOfRequestsEndsTheProcessUnderAGibibyte(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the program, and loads it for half a minute")
	}
	env := racktest.New(t)
	large, other := env.AddRack(karpenterRack), env.AddRack(sandbox.Spec{Name: "other", Karpenter: true})
	fillWithLargeApplies(t, env, large, 1000)
	// A budget that comes and goes all week makes the largest calendar.
	large.Change(`karpenter_config={"nodePool":{"disruption":{"budgets":[{"nodes":"0","schedule":"*/2 * * * *","duration":"1m"}]}}}`)
	var tokens []string
	for range 3 {
		tokens = append(tokens, env.As(client.RoleOperator).Token)
	}
	s := startCapped(t, env)

	get := func(path string, headers ...string) func(int) (string, string) {
		return func(i int) (string, string) { return requestHead("GET "+path, tokens[i%len(tokens)], headers...), "" }
	}
	// post sends the body, and claims the length if one is given.
	post := func(line, body string, length int) func(int) (string, string) {
		return func(i int) (string, string) {
			return requestHead(line, tokens[i%len(tokens)], fmt.Sprint("Content-Length: ", cmp.Or(length, len(body)))), body
		}
	}
	encode := func(body any) string {
		text, err := json.Marshal(body)
		require.NoError(t, err)
		return string(text)
	}
	document := func(text string) string { return encode(map[string]string{"document": text}) }
	padding := strings.Repeat("x", 1<<20-1)
	var tinyFields strings.Builder
	for i := range 9000 {
		tinyFields.WriteString(strconv.FormatInt(int64(i), 36) + ":\r\n")
	}
	risky := encode(client.SetParamsRequest{Params: racktest.Values(perZone(90), "karpenter_config="+largeConfig(padding[:60_000]))})
	const ok, busy = http.StatusOK, http.StatusServiceUnavailable

	// Those that wait for no answer come last, so that the others find room to do their worst.
	for _, together := range [][]crowd{{
		{"stalled calendars", 30, get(large.Path("/disruption?nodes=10")), []int{ok, busy}},
		{"stalled exports", 60, get("/v1/history", "Accept: application/jsonl"), []int{ok, busy}},
		{"stalled pages of applies", 90, get(large.Path("/applies?limit=1000")), []int{ok, busy}},
		{"stalled pages of history", 30, get("/v1/history?limit=1000"), []int{ok, busy}},
	}, {
		{"dense documents", 16, post("POST /v1/convert", document("a: ["+strings.Repeat("1,", 500_000)+"]"), 0), []int{422, busy}},
		{"documents at the limit", 24, post("POST /v1/convert", document("a: ["+strings.Repeat("1,", formats.MaxValues-10)+"]"), 0), []int{422, busy}},
		{"bodies of many fields", 16, post("POST "+large.Path("/plan"), `{"params":{`+strings.Repeat(`"a":1,`, 170_000)+`"a":1}}`, 0), []int{413, busy}},
		{"large plans", 30, post("POST "+large.Path("/plan"), risky, 0), []int{ok, busy}},
		{"large changes that are refused", 100, post("PATCH "+large.Path("/params"), risky, 0), []int{409, busy}},
	}, {
		{"unfinished sign-ins", 1000, post("POST /login", padding, 1<<20), nil},
		{"unfinished bodies", 1000, post("POST /v1/convert", padding, 1<<20), nil},
		{"unfinished headers", 1000, func(int) (string, string) { return "GET / HTTP/1.1\r\n", tinyFields.String() }, nil},
	}} {
		var crowds sync.WaitGroup
		for _, c := range together {
			crowds.Go(func() { s.arrive(c) })
		}
		crowds.Wait()
		require.Empty(t, regexp.MustCompile(`(?m)^(fatal error|runtime).*`).FindString(s.log.String()))
		require.False(t, t.Failed())
	}

	bystander := racktest.NewSession(t, func() string { return s.url }, racktest.AdminToken)
	require.Equal(t, ok, bystander.Get("/healthz").Status)
	require.Equal(t, ok, bystander.Get(large.Path("/applies?limit=1000")).Status)
	other.Via(bystander).Change("karpenter_config=" + largeConfig(padding[:60_000]))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	require.NoError(t, err)
	t.Log(regexp.MustCompile(`Vm(HWM|Data):.*`).FindAllString(string(status), -1))
}
