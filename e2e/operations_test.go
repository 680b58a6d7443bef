package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestReadinessFollowsTheDatabaseAndAppliesSurviveItsCrash(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithPrivatePostgres())
	env.Start(racktest.WorkerOnly)
	r := env.AddRack(karpenterRack)
	apply, release := raiseAndHold(t, r, 2)

	env.Postgres.Crash()
	for _, server := range env.Servers() {
		require.Equal(t, http.StatusServiceUnavailable, server.Get("/readyz").Status)
		require.Equal(t, http.StatusOK, server.Get("/healthz").Status)
	}
	require.Equal(t, client.CodeUnavailable, racktest.Decode[client.Problem](env.Get(r.Path("")), http.StatusServiceUnavailable).Code)
	release()

	require.NoError(t, env.Postgres.Resume(t.Context()))
	for _, server := range env.Servers() {
		racktest.Until(t, "readiness to return", func() bool { return server.Get("/readyz").Status == http.StatusOK })
	}
	racktest.Until(t, "the apply to end", func() bool {
		// The pool may still hand out a connection from before the crash.
		got, err := env.Client.GetApplyWithResponse(t.Context(), apply.ID, nil)
		return err == nil && got.JSON200.Status.Ended()
	})
	requireRaisedOnce(t, env, r, apply)
}

func TestRolesSplitTheWork(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithoutServer())
	front := env.Start(racktest.APIOnly)
	r := env.AddRack(karpenterRack)
	apply := r.Set(perZone(2))
	worker := env.Start(racktest.WorkerOnly)
	requireRaisedOnce(t, env, r, apply)

	require.Contains(t, racktest.Decode[client.Problem](worker.Get("/v1/racks"), http.StatusNotFound).Detail, "worker role")
	require.Contains(t, worker.Get("/metrics").Body, updateGroup)
	require.NotContains(t, front.Get("/metrics").Body, updateGroup)
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings("RACKD_METRICS_LISTEN=127.0.0.1:0"))
	open := racktest.NewSession(t, func() string { return env.Servers()[0].MetricsURL }, "")
	await := func(pattern string) {
		t.Helper()
		wanted := regexp.MustCompile("(?m)^" + pattern + "$")
		racktest.Until(t, "the metric "+pattern, func() bool { return wanted.MatchString(open.Get("/metrics").Body) })
	}
	r := env.AddRack(karpenterRack)
	r.Inject(sandbox.Fault{Kind: sandbox.Throttle, Op: updateGroup, Times: 1})
	first, release := raiseAndHold(t, r, 2)
	second := r.Set(perZone(3))
	await(`rackd_applies_live [1-9]`)
	await(`rackd_queue_oldest_age_seconds [0-9.]*[1-9].*`)
	env.Cancel(r.Set(perZone(4)))
	env.Cancel(first)
	env.Wait(first)
	release()
	env.Wait(second)

	await(`rackd_applies_total{kind="set",status="cancelled"} 1`)
	await(`rackd_applies_total{kind="set",status="succeeded"} 1`)
	await(`rackd_applies_total{kind="set",status="rolled_back"} 1`)
	await(`rackd_apply_duration_seconds_count{kind="set",status="succeeded"} 1`)
	await(`rackd_http_requests_total{method="PATCH",route="/v1/racks/{rack}/params",status="202"} 3`)
	await(`rackd_http_request_duration_seconds_count{method="PATCH",route="/v1/racks/{rack}/params"} 3`)
	await(`rackd_cloud_calls_total{operation="UpdateNodegroupConfig",service="\w+"} 10`)
	await(`rackd_cloud_throttles_total{operation="UpdateNodegroupConfig",service="\w+"} 1`)
	require.NotContains(t, open.Get("/metrics").Body, r.Name())

	require.Equal(t, http.StatusOK, open.Get("/readyz").Status)
	require.Equal(t, http.StatusNotFound, open.Get("/convox/racks").Status)
	require.Equal(t, http.StatusUnauthorized, env.WithToken("").Get("/metrics").Status)
	require.Equal(t, http.StatusUnauthorized, env.WithToken("not-a-known-token").Get("/metrics").Status)
	require.Contains(t, env.As(client.RoleViewer).Get("/metrics").Body, "rackd_applies_total")
}

func TestLogsHaveIDsAndNoSecrets(t *testing.T) {
	t.Parallel()
	const externalID, mistyped = "an-external-id-kept-secret", "a-mistyped-secret-token"
	env := racktest.New(t, racktest.WithoutServer(), racktest.WithPrivatePostgres())
	server := env.Spawn("RACKD_LOG_LEVEL=debug")
	r := env.AddRack(sandbox.Spec{Karpenter: true, ExternalID: externalID})
	operator := env.As(client.RoleOperator)
	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: updateGroup})
	apply := env.Expect(r.Via(operator).Set(perZone(2)), client.StatusRolledBack)
	requestID := env.WithToken(mistyped).Get("/v1/racks?token=" + mistyped).Header.Get("X-Request-Id")
	env.Do(http.MethodDelete, "/v1/tokens/"+operator.Token, "")
	server.Stop()

	log := server.Log.String()
	for line := range strings.Lines(log) {
		require.True(t, json.Valid([]byte(line)), line)
	}
	require.Contains(t, log, `"request_id":"`+requestID+`"`)
	for _, message := range []string{"request", "apply ended"} {
		require.Regexp(t, `"msg":"`+message+`".*"apply_id":"`+apply.ID+`"`, log)
	}
	database, err := url.Parse(env.DatabaseURL)
	require.NoError(t, err)
	password, _ := database.User.Password()
	for _, secret := range []string{racktest.AdminToken, operator.Token, mistyped, externalID, password, "k8s-aws-v1."} {
		require.NotContains(t, log, secret)
	}
}

func TestSettingsReachTheAPI(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings("RACKD_CONVOX_ORG=acme"))
	env.AddRack(sandbox.Spec{})
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("convox:"+racktest.AdminToken))
	require.Contains(t, env.Get("/convox/racks", basic).Body, "acme")

	limited := env.Start("RACKD_RATE_LIMIT=0.01")
	require.Equal(t, http.StatusOK, limited.Get("/v1/racks").Status)
	refused := limited.Get("/v1/racks")
	require.Equal(t, http.StatusTooManyRequests, refused.Status)
	require.NotEmpty(t, refused.Header.Get("Retry-After"))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	// It lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(http.NotFoundHandler())
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	env := racktest.New(t, racktest.WithSettings(
		"RACKD_TLS_CERT_FILE="+write("CERTIFICATE", pair.Certificate[0]), "RACKD_TLS_KEY_FILE="+write("PRIVATE KEY", key)))
	require.True(t, strings.HasPrefix(env.URL(), "https://"), env.URL())

	secure, err := client.New(env.URL(), racktest.AdminToken, client.WithHTTPClient(lender.Client()))
	require.NoError(t, err)
	identity, err := secure.GetIdentityWithResponse(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, client.RoleAdmin, identity.JSON200.Role)
}
