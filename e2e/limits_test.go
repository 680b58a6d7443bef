package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func configWithUserData(text string) string {
	return fmt.Sprintf(`{"ec2NodeClass":{"userData":%q}}`, text)
}

// largeConfig holds the text in an annotation, since user data may not be so long. It has some of that too, for viewers' masks.
func largeConfig(text string) string {
	return fmt.Sprintf(`{"nodePool":{"template":{"metadata":{"annotations":{"note":%q}}}},"ec2NodeClass":{"userData":"true"}}`, text)
}

// fillWithLargeApplies gives the rack that many ended applies and history rows of 60 KB values.
func fillWithLargeApplies(t *testing.T, env *racktest.Env, r *racktest.Rack, count int) {
	t.Helper()
	r.Change("karpenter_config=" + largeConfig(strings.Repeat("a", 60_000)))
	model := r.Change("karpenter_config=" + largeConfig(strings.Repeat("b", 60_000)))
	db, err := pgx.Connect(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	defer db.Close(t.Context())
	for _, copying := range []string{
		`INSERT INTO applies (id, rack_id, rack, request, status, changes, steps, actor, on_behalf_of, reason, created_at, started_at, finished_at)
		SELECT gen_random_uuid(), rack_id, rack, request, status, changes, steps, actor, on_behalf_of, reason, created_at, started_at, finished_at
		FROM applies, generate_series(1, $2) WHERE id = $1`,
		`INSERT INTO history (at, rack_id, rack, revision, kind, apply_id, actor, on_behalf_of, reason, param, old, new)
		SELECT at, rack_id, rack, revision + 1000 + n, kind, apply_id, actor, on_behalf_of, reason, param, old, new
		FROM history, generate_series(1, $2) n WHERE apply_id = $1`,
	} {
		_, err := db.Exec(t.Context(), copying, model.ID, count)
		require.NoError(t, err)
	}
}

// dialNarrow connects with the packets and buffers of a poor network, so that a side which stops reading soon
// stalls the other. Over plain loopback the kernel would take megabytes first.
func dialNarrow(t *testing.T, serverURL string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) {
			err = errors.Join(
				syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400),
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10),
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 64<<10))
		}), err)
	}}
	conn, err := dialer.DialContext(t.Context(), "tcp", strings.TrimPrefix(serverURL, "http://"))
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(racktest.Patience))
}

// requestHead is a request up to its body.
func requestHead(line, token string, headers ...string) string {
	return strings.Join(append([]string{line + " HTTP/1.1", "Host: rackd", "Authorization: Bearer " + token}, headers...), "\r\n") + "\r\n\r\n"
}

func TestAStalledExportEndsWithItsToken(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	fillWithLargeApplies(t, env, env.AddRack(sandbox.Spec{}), 20)
	auditor := env.NewToken(client.CreateTokenRequest{Name: "auditor", Role: client.RoleViewer})
	operator := env.NewToken(client.CreateTokenRequest{Name: "exporter", Role: client.RoleOperator})
	conn, err := dialNarrow(t, env.URL())
	require.NoError(t, err)
	_, err = io.WriteString(conn, requestHead("GET /v1/history", operator.Token, "Accept: text/csv", "X-Request-Id: stalled-export"))
	require.NoError(t, err)
	export, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer export.Body.Close()
	require.Equal(t, http.StatusOK, export.StatusCode)
	require.Equal(t, http.StatusOK, auditor.Get("/v1/history", "Accept: text/csv").Status, "meanwhile, others export")

	require.Less(t, env.Do(http.MethodDelete, "/v1/tokens/exporter", "").Status, http.StatusMultipleChoices)
	revoked := time.Now()
	racktest.Until(t, "the export to end", func() bool { return strings.Contains(env.Servers()[0].Log.String(), "stalled-export") })
	require.Less(t, time.Since(revoked), 5*time.Second)
	_, err = io.Copy(io.Discard, export.Body)
	require.Error(t, err, "what was sent must not look complete")
}

func TestPlansThatWaitForAHangingClusterHoldNoTurn(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	healthy, hanging := env.AddRack(karpenterRack), env.AddRack(sandbox.Spec{Name: "hanging", Karpenter: true})
	var waiting atomic.Int64
	answer := make(chan struct{})
	env.Cloud.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		if call.Cluster == hanging.Name() && call.Op == "ListNodegroups" {
			waiting.Add(1)
			<-answer
		}
	}})
	const plans = 6 // more than there are turns
	var (
		planning sync.WaitGroup
		ended    atomic.Int64
	)
	defer planning.Wait()
	defer close(answer)
	for range plans {
		planning.Go(func() {
			_, _ = env.Client.PlanChangeWithResponse(t.Context(), hanging.Name(), client.PlanRequest{Params: racktest.Values(perZone(2))})
			ended.Add(1)
		})
	}
	racktest.Until(t, "the plans to reach the cluster", func() bool { return waiting.Load() >= plans })

	require.NotEmpty(t, healthy.Plan(perZone(2)).Steps)
	require.Zero(t, ended.Load())
}
