package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const secretPath = "/hooks/hunter2"

var toLoopback = racktest.WithSettings("RACKD_WEBHOOK_ALLOW=127.0.0.0/8")

// receiver answers with status, or not at all while that is 0.
type receiver struct {
	client.Webhook
	env    *racktest.Env
	t      *testing.T
	status atomic.Int64

	mu    sync.Mutex
	posts []post
}

type post struct {
	header http.Header
	body   []byte
}

func newReceiver(t *testing.T, env *racktest.Env, request client.CreateWebhookRequest) *receiver {
	r := &receiver{env: env, t: t}
	r.status.Store(http.StatusNoContent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		status := int(r.status.Load())
		r.mu.Lock()
		r.posts = append(r.posts, post{req.Header, body})
		r.mu.Unlock()
		if status == 0 {
			<-t.Context().Done()
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	request.URL = server.URL + secretPath
	created, err := env.Client.CreateWebhookWithResponse(t.Context(), nil, request)
	require.NoError(t, err)
	r.Webhook = *created.JSON201
	return r
}

// got waits for that many posts.
func (r *receiver) got(n int) (posts []post) {
	r.t.Helper()
	racktest.Until(r.t, fmt.Sprint(n, " posts to ", r.Name), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		posts = slices.Clone(r.posts)
		return len(posts) >= n
	})
	return posts
}

// newest waits until the newest delivery has had that many attempts.
func (r *receiver) newest(attempts int) (d client.Delivery) {
	r.t.Helper()
	racktest.Until(r.t, "an attempt", func() bool {
		list := racktest.Decode[client.DeliveryList](r.env.Get("/v1/webhooks/"+r.Name+"/deliveries"), http.StatusOK).Items
		if len(list) > 0 {
			d = list[0]
		}
		return d.Attempts >= attempts
	})
	return d
}

func (r *receiver) test() client.Delivery {
	r.t.Helper()
	require.Equal(r.t, http.StatusAccepted, r.env.Do(http.MethodPost, "/v1/webhooks/"+r.Name+"/test", "").Status)
	return r.newest(1)
}

func typesOf(events []client.FleetEvent) (types []string) {
	for _, e := range events {
		types = append(types, e.Type)
	}
	return types
}

func TestEveryKindOfEventReachesTheFeedAndItsWebhooks(t *testing.T) {
	env, racks := prodFleet(t, 1, toLoopback)
	r, staging := racks[0], env.AddFleet("staging", 1)[0]
	dead := newReceiver(t, env, client.CreateWebhookRequest{Name: "dead"})
	dead.status.Store(0)
	all := newReceiver(t, env, client.CreateWebhookRequest{Name: "all"})
	some := newReceiver(t, env, client.CreateWebhookRequest{Name: "some", Types: []string{"apply.*", "Guard.Loosened"}, Selector: "env=staging"})

	release := r.HoldJoins()
	running := r.Set(perZone(2))
	env.Cancel(r.Set("karpenter_cpu_limit=50"))
	env.Cancel(running)
	env.Expect(running, client.StatusRolledBack)
	release()
	env.Reaches(env.RollOut(raiseProd(2)), "succeeded: succeeded")

	pristine, err := r.Kube.Object(rack.KindNodePool, "workload")
	require.NoError(t, err)
	require.NoError(t, r.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) { pool.Spec["limits"] = map[string]any{"cpu": "7"} }))
	require.NotEmpty(t, r.Drift().Differences)
	r.Drift()
	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	require.Equal(t, http.StatusBadGateway, env.Get(r.Path("/drift")).Status)
	racktest.Until(t, "the metrics", func() bool {
		metrics := env.Get("/metrics").Body
		return strings.Contains(metrics, "rackd_racks_drifted 1\n") && strings.Contains(metrics, "rackd_racks_unreachable 1\n") && strings.Contains(metrics, "rackd_racks_needing_attention 0\n")
	})
	env.Cloud.ClearFaults()
	require.NoError(t, r.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) { pool.Spec["limits"] = pristine.Spec["limits"] }))
	require.Empty(t, r.Drift().Differences)

	staging.Update(`{"policy": {"require_approval": true}}`)
	staging.Via(env.Person("author")).Propose(client.PlanRequest{Params: racktest.Values(perZone(2))})
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, staging.Path("?reason=retired"), "").Status)

	feed := env.Feed()
	require.Equal(t, strings.Fields(`apply.started apply.cancelled apply.rolled_back rollout.running apply.started apply.succeeded rollout.succeeded
		drift.found rack.unreachable rack.reachable drift.cleared proposal.pending guard.loosened proposal.withdrawn`), typesOf(feed))
	require.Equal(t, []string{"prod-1", running.ID, "cancelled"}, []string{feed[2].Rack, feed[2].Data.ApplyID, feed[2].Data.ErrorCode})

	verifier, err := standardwebhooks.NewWebhook(all.Secret)
	require.NoError(t, err)
	for i, p := range all.got(len(feed)) {
		require.NoError(t, verifier.Verify(p.body, p.header))
		var sent client.FleetEvent
		require.NoError(t, json.Unmarshal(p.body, &sent))
		require.Equal(t, feed[i], sent)
		require.Equal(t, sent.ID, p.header.Get("webhook-id"))
	}
	require.Error(t, verifier.Verify(some.got(1)[0].body, some.got(1)[0].header), "each webhook has its own secret")
	require.Equal(t, "guard.loosened", some.newest(1).Event.Type)
	require.Len(t, some.got(1), 1)
	require.NotEmpty(t, dead.got(1))
}

func TestADeliveryIsRetriedAndCanBeSentAgain(t *testing.T) {
	env, racks := prodFleet(t, 1, toLoopback)
	hook := newReceiver(t, env, client.CreateWebhookRequest{Name: "flaky", Types: []string{"apply.succeeded"}})
	hook.status.Store(http.StatusFound)
	racks[0].Change("karpenter_cpu_limit=50")
	first := hook.newest(1)
	require.Equal(t, []any{client.DeliveryStatusPending, http.StatusFound, 1}, []any{first.Status, first.ResponseStatus, len(hook.got(1))})
	env.Servers()[0].Stop()
	hook.status.Store(http.StatusOK)
	env.Start()
	require.Equal(t, client.DeliveryStatusDelivered, hook.newest(2).Status)

	again := fmt.Sprint("/v1/webhooks/flaky/deliveries/", first.ID, "/redeliver")
	require.Equal(t, http.StatusAccepted, env.Do(http.MethodPost, again, "").Status)
	for _, p := range hook.got(3) {
		require.Equal(t, first.Event.ID, p.header.Get("webhook-id"))
	}

	hook.newest(1)
	hook.status.Store(http.StatusGone)
	require.Equal(t, client.DeliveryStatusFailed, hook.test().Status)
	require.Contains(t, refusedAs(env.Do(http.MethodPost, again, ""), http.StatusConflict), "disabled")
	hook.status.Store(http.StatusOK)
	require.Equal(t, client.DeliveryStatusDelivered, hook.test().Status)
	require.False(t, racktest.Decode[client.WebhookList](env.Get("/v1/webhooks"), http.StatusOK).Items[0].Disabled)
}

func TestSlackHearsOfAFailureInPlainText(t *testing.T) {
	env, racks := prodFleet(t, 1, toLoopback)
	slack := newReceiver(t, env, client.CreateWebhookRequest{Name: "slack", Format: client.WebhookFormatSlack})
	racks[0].Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	request := raiseProd(2)
	request.Reason = "<!channel> R&D <https://example.com|click>"
	r := env.Reaches(env.RollOut(request), "paused: failed")

	var message struct{ Text string }
	require.NoError(t, json.Unmarshal(slack.got(3)[1].body, &message), "the start of the rollout's apply is left out")
	require.Regexp(t, "^Change of karpenter_system_node_min_count_per_az on prod-1 was rolled back: .*VcpuLimitExceeded", message.Text)
	require.Contains(t, message.Text, "Reason: &lt;!channel&gt; R&amp;D &lt;https://example.com|click&gt;\n<"+env.URL()+"/applies/"+*r.Racks[0].ApplyID+"|Open in rackd>")
}

func TestAPrivateAddressIsRefusedAndNoURLIsShown(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	hook := newReceiver(t, env, client.CreateWebhookRequest{Name: "private"})
	require.Contains(t, hook.test().Error, "RACKD_WEBHOOK_ALLOW")
	require.Empty(t, hook.got(0))

	shown := env.Do(http.MethodPost, "/v1/webhooks", `{"name": "http://127.0.0.1`+secretPath+`", "url": "ftp://127.0.0.1`+secretPath+`", "types": ["apply.rolledback"]}`).Body
	require.Contains(t, shown, "apply.rolled_back")
	for _, path := range []string{"/v1/webhooks", "/v1/webhooks/private/deliveries", "/v1/audit"} {
		shown += env.Get(path).Body
	}
	shown += env.Servers()[0].Log.String()
	require.Contains(t, shown, "an event was not delivered")
	require.NotContains(t, shown, "hunter2")
	require.NotContains(t, shown, hook.Secret)
}
