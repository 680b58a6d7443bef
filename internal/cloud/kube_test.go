package cloud

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

const kubePrefix = "/clusters/demo"

// eksFront is the part of AWS that leads to a Kubernetes endpoint.
type eksFront struct {
	AWS
	info             atomic.Pointer[ClusterInfo]
	describes, signs atomic.Int32
}

func (a *eksFront) Cluster(context.Context) (ClusterInfo, error) {
	a.describes.Add(1)
	return *a.info.Load(), nil
}

func (a *eksFront) KubeToken(context.Context) (string, error) {
	a.signs.Add(1)
	return "token", nil
}

// serve moves the cluster's endpoint to a new server.
func (a *eksFront) serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(http.StripPrefix(kubePrefix, handler))
	server.EnableHTTP2 = true                           // as EKS does
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // spare connections end in mid-handshake
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	a.info.Store(&ClusterInfo{Status: "ACTIVE", AuthMode: rack.AuthAPI, Endpoint: server.URL + kubePrefix, CA: ca})
	return server
}

// kubeRig is the adapter in front of a simulated cluster with two Ready nodes, a and b.
type kubeRig struct {
	*testing.T
	ctx    context.Context
	aws    *eksFront
	kube   Kube
	sim    *kubesim.Cluster
	writes atomic.Int32
}

// onBothServers holds the in-memory API server to the real one.
func onBothServers(t *testing.T, test func(*kubeRig)) {
	t.Parallel()
	t.Run("in memory", func(t *testing.T) { test(newKubeRig(t, kubesim.Options{})) })
	t.Run("real", func(t *testing.T) { test(newKubeRig(t, kubesim.Options{Real: kubetest.Server(t)})) })
}

func newKubeRig(t *testing.T, options kubesim.Options) *kubeRig {
	options.Name, options.Delay = "demo", 10*time.Millisecond
	sim, err := kubesim.New(options)
	require.NoError(t, err)
	t.Cleanup(func() {
		sim.Close()
		assert.NoError(t, sim.Err())
	})
	r := &kubeRig{T: t, ctx: t.Context(), aws: &eksFront{}, sim: sim}
	r.kube = newKube(r.aws)
	r.aws.serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		assert.Equal(t, "Bearer token", req.Header.Get("Authorization"))
		query := req.URL.Query()
		if query.Has("limit") {
			query.Set("limit", "2") // so that every list has pages
		} else if req.Method != http.MethodGet && !query.Has("dryRun") {
			r.writes.Add(1)
		}
		req.URL.RawQuery = query.Encode()
		sim.ServeHTTP(w, req)
	}))
	for _, name := range []string{"a", "b"} {
		r.ok(sim.PutNode(k8s.Node{Name: name, Ready: true, Labels: map[string]string{k8s.LabelNodeGroup: "group-" + name}}))
	}
	return r
}

func (r *kubeRig) ok(err error) {
	r.Helper()
	require.NoError(r, err)
}

func (r *kubeRig) fails(err error, fault Fault, words string) {
	r.Helper()
	require.ErrorContains(r, err, words)
	require.True(r, Is(err, fault), "%#v", err)
}

func (r *kubeRig) await(what string, holds func() bool) {
	r.Helper()
	for giveUp := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(r, time.Now().Before(giveUp), "waiting until %s; the controllers' last error: %v", what, r.sim.Err())
	}
}

func (r *kubeRig) pods() []k8s.Pod {
	r.Helper()
	pods, err := r.kube.Pods(r.ctx, "default")
	r.ok(err)
	return pods
}

// workloadPool renders the default class and pool.
func (r *kubeRig) workloadPool() (class, pool rack.Object) {
	objects, err := karpenter.Render("demo", rack.Settings{})
	r.ok(err)
	require.Len(r, objects, 2)
	return objects[0], objects[1]
}

func TestKubeConnectsAndSignsOnce(t *testing.T) {
	t.Parallel()
	r := newKubeRig(t, kubesim.Options{})
	require.Zero(t, r.aws.describes.Load())
	for range 3 {
		_, err := r.kube.Nodes(r.ctx, "")
		r.ok(err)
	}
	require.EqualValues(t, 1, r.aws.describes.Load())
	require.EqualValues(t, 1, r.aws.signs.Load())

	gone, cancel := context.WithCancel(r.ctx)
	cancel()
	r.fails(r.kube.Cordon(gone, "a", true), Transient, "canceled")
	r.fails(r.kube.Cordon(r.ctx, "missing", true), NotFound, "missing")
	r.ok(r.kube.Cordon(r.ctx, "a", true))
	require.EqualValues(t, 1, r.aws.describes.Load(), "neither a cancel nor a refusal loses the connection")
}

func TestKubeFollowsAClusterThatMoves(t *testing.T) {
	t.Parallel()
	r := newKubeRig(t, kubesim.Options{})
	ready := r.aws.info.Load()
	r.aws.info.Store(&ClusterInfo{Status: "CREATING"})
	r.fails(r.kube.Cordon(r.ctx, "a", true), Busy, "CREATING")

	r.aws.info.Store(&ClusterInfo{Endpoint: ready.Endpoint, CA: []byte("no certificate")})
	r.fails(r.kube.Cordon(r.ctx, "a", true), Refused, "certificate authority")

	old := r.aws.serve(t, r.sim)
	r.ok(r.kube.Cordon(r.ctx, "a", true))
	r.aws.serve(t, r.sim)
	old.Close()
	r.fails(r.kube.Cordon(r.ctx, "a", false), Transient, "uncordon node a")
	r.ok(r.kube.Cordon(r.ctx, "a", false))
}

func TestKubeSortsAnswersWithoutRepeatingTheCall(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		code    int
		message string
		want    Fault
	}{
		{http.StatusUnauthorized, "Unauthorized", Denied},
		{http.StatusForbidden, "User cannot patch resource nodes", Denied},
		{http.StatusForbidden, "admission webhook policy denied the request: frozen", Refused},
		{http.StatusConflict, "the object has been modified", Busy},
		{http.StatusGone, "the continue parameter is too old", Transient},
		{http.StatusUnprocessableEntity, "is invalid", Refused},
		{http.StatusTooManyRequests, "Too many requests", Transient},
		{http.StatusInternalServerError, "failed calling webhook policy", Transient},
		{http.StatusServiceUnavailable, "unable to handle the request", Transient},
	} {
		t.Run(c.message, func(t *testing.T) {
			var calls atomic.Int32
			r := &kubeRig{T: t, aws: &eksFront{}}
			r.aws.serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				calls.Add(1)
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Retry-After", "10")
				w.WriteHeader(c.code)
				assert.NoError(t, json.NewEncoder(w).Encode(metav1.Status{
					TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(c.code), Message: c.message,
				}))
			}))
			r.fails(newKube(r.aws).Evict(t.Context(), k8s.Pod{Namespace: "default", Name: "web"}), c.want, c.message)
			require.EqualValues(t, 1, calls.Load())
		})
	}
}
