//go:build compat

package compat

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// handover is one rack whose apply the released worker takes up to a certain write.
type handover struct {
	cluster *sandbox.Cluster
	apply   client.Apply
	// The worker is held once it has made write stopAt. Before that it is cancelled at write cancelAt, if not 0.
	stopAt, cancelAt int
	cancelLater      bool // the apply is cancelled after the upgrade

	writes    int
	cancelled bool
}

// Between them, the changes have a step of each kind that the first release plans for a change of values.
func TestStepsOfTheReleaseRunToTheirEndFromAnyWrite(t *testing.T) {
	t.Parallel()
	on := []string{
		"karpenter_auth_mode=true", "karpenter_enabled=true", raise, "karpenter_interruption_queue_enable=true",
		`karpenter_node_overlays_config=[{"name":"costly","requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["m5"]}],"priceAdjustment":"+10%"}]`,
	}
	for name, c := range map[string]struct {
		before, change []string
		writes         int // at least as many as the change makes
	}{
		"Karpenter on":  {nil, on, 21},
		"Karpenter off": {on, []string{"karpenter_enabled=false"}, 21},
		"replacement":   {[]string{"node_disk=30"}, []string{"node_disk=40"}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, old := startOld(t)
			var racks []*handover
			for n := 1; n <= c.writes; n++ {
				racks = append(racks, &handover{stopAt: n, cancelLater: n%2 == 0}, &handover{stopAt: n + 2, cancelAt: n})
			}
			for i, h := range racks {
				h.cluster = old.addInstalledRack(i)
				if c.before != nil {
					h.apply = old.setConfirmed(h.cluster, c.before)
				}
			}
			if c.before != nil {
				racktest.Until(t, "the racks to be prepared", func() bool {
					return !slices.ContainsFunc(racks, func(h *handover) bool { return old.statusOf(h.apply) != client.StatusSucceeded })
				})
			}
			old.runUpToWrites(racks, c.change)

			env.Start(racktest.APIOnly)
			for _, h := range racks {
				if h.cancelLater {
					h.cancelled = env.Do(http.MethodPost, "/v1/applies/"+h.apply.ID+"/cancel", "").Status == http.StatusAccepted
				}
			}
			env.Start(racktest.WorkerOnly)

			for _, h := range racks {
				h.requireSoundEnd(t, env)
			}
			require.Less(t, racks[len(racks)-1].writes, c.writes+2, "the last rack should have run to its end")
		})
	}
}

func (old oldReplica) addInstalledRack(n int) *sandbox.Cluster {
	// An account each, so that one rack's templates, queues and rules can be told from the others'.
	cluster := old.env.AddCluster(sandbox.Spec{
		Name: fmt.Sprintf("rack-%03d", n), Account: fmt.Sprintf("%012d", 1+n), Zones: 1, KarpenterInstalled: true, Autoscaler: true,
	})
	require.NoError(old.t, cluster.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 2}))
	request := registration(cluster)
	request.RoleARN = cluster.Access().RoleARN
	_, err := old.api.RegisterRackWithResponse(old.t.Context(), nil, request)
	require.NoError(old.t, err)
	return cluster
}

func (old oldReplica) statusOf(apply client.Apply) client.Status {
	got, err := old.api.GetApplyWithResponse(old.t.Context(), apply.ID, nil)
	require.NoError(old.t, err)
	return got.JSON200.Status
}

// runUpToWrites starts the change on each rack, and kills the worker once each is held or has ended.
func (old oldReplica) runUpToWrites(racks []*handover, change []string) {
	var mu sync.Mutex
	dead := make(chan struct{})
	byName := map[string]*handover{}
	for _, h := range racks {
		byName[h.cluster.Name()] = h
	}
	held := func(h *handover) bool {
		mu.Lock()
		defer mu.Unlock()
		return h != nil && h.writes >= h.stopAt
	}
	dropIfHeld := func(call sandbox.Call) {
		if held(byName[call.Cluster]) {
			<-dead
			panic(http.ErrAbortHandler)
		}
	}
	count := func(h *handover) {
		mu.Lock()
		defer mu.Unlock()
		if h.writes++; h.writes == h.cancelAt {
			_, err := old.api.CancelApplyWithResponse(context.Background(), h.apply.ID, nil)
			h.cancelled = err == nil // it may be past the point of no return
		}
	}
	defer old.env.Cloud.AddHook(sandbox.Hook{Before: dropIfHeld, After: func(call sandbox.Call) {
		if h := byName[call.Cluster]; h != nil && call.Mutates {
			count(h)
			dropIfHeld(call)
		}
	}})()
	defer close(dead)

	for _, h := range racks {
		mu.Lock()
		h.apply = old.setConfirmed(h.cluster, change)
		mu.Unlock()
	}
	racktest.Until(old.t, "each rack to be held or done", func() bool {
		return !slices.ContainsFunc(racks, func(h *handover) bool { return !held(h) && !old.statusOf(h.apply).Ended() })
	})
	old.Kill()
}

func (h *handover) requireSoundEnd(t *testing.T, env *racktest.Env) {
	t.Helper()
	ended, r := env.Wait(h.apply), env.RackOf(h.cluster)
	where := fmt.Sprintf("%s, stopped at write %d, cancelled at %d:\n%s", r.Name(), h.stopAt, h.cancelAt, env.Story(ended))
	// A cancel that meets the apply's last step may come too late.
	require.True(t, ended.Status == client.StatusSucceeded || h.cancelled && ended.Status == client.StatusRolledBack, where)
	require.Empty(t, r.Drift().Differences, where)
	require.Len(t, r.Groups(), 1, where)
	require.Empty(t, r.Info().RetiringGroups, where)
	for template := range r.Templates() {
		require.True(t, strings.HasPrefix(template, "terraform-") || template == r.Groups()[0].Name, "template %s is left: %s", template, where)
	}
	require.Equal(t, r.Params()["karpenter_enabled"] == "true", len(r.Queues()) == 1, where)
	nodes, err := r.Kube.Nodes()
	require.NoError(t, err)
	for _, node := range nodes {
		require.False(t, node.Closed(), "node %s is closed: %s", node.Name, where)
	}
	for _, step := range ended.Steps {
		require.True(t, step.Progress == nil || step.Progress.Unit != "", where)
		require.Equal(t, strings.HasPrefix(step.Summary, "delete node group") || strings.HasPrefix(step.Summary, "delete NodePool") ||
			strings.HasPrefix(step.Summary, "delete EC2NodeClass"), step.Final, step.Summary)
	}
}
