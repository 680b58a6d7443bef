package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// requireRolledBack checks all that a rollback of a raise from one node a zone promises.
func requireRolledBack(t *testing.T, env *racktest.Env, r *racktest.Rack, apply client.Apply, before client.Values) client.Apply {
	t.Helper()
	apply = env.Expect(apply, client.StatusRolledBack)
	require.Equal(t, before, r.Params())
	require.Equal(t, client.RackStatusRunning, r.Info().Status)
	r.RequireNeverLowered()

	notices := env.Notices(apply)
	for _, group := range r.Groups() {
		require.Equal(t, 1, group.Sizes.Min, group.Name)
		at := slices.IndexFunc(apply.Leftovers, func(l client.Leftover) bool { return strings.Contains(l.Resource, group.Name) })
		if group.Sizes.Desired == 1 {
			require.Equal(t, -1, at, "%s has nothing left over", group.Name)
			continue
		}
		require.NotEqual(t, -1, at, "%s has extra nodes, and the leftovers are %+v", group.Name, apply.Leftovers)
		left := apply.Leftovers[at]
		require.Equal(t, group.Sizes.Desired-1, left.Nodes+left.Pending, left.Message)
		require.Equal(t, "rackctl nodes trim -r "+r.Name(), left.Command)
		require.True(t, slices.ContainsFunc(notices, func(n string) bool { return strings.Contains(n, left.Command) }), "notices: %q", notices)
	}
	return apply
}

func TestFailureInOneZoneRollsBack(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		fault   sandbox.Fault
		code    rack.FailureCode
		reason  string
		pending int // launches left in the failing zone
	}{
		{sandbox.Fault{Kind: sandbox.VCPUQuota}, rack.FailureQuota, "VcpuLimitExceeded", 2},
		{sandbox.Fault{Kind: sandbox.VCPUQuotaReverted}, rack.FailureQuota, "VcpuLimitExceeded", 0},
		{sandbox.Fault{Kind: sandbox.UpdateFails}, rack.FailureUpdateFailed, "Failed", 0},
		{sandbox.Fault{Kind: sandbox.AccessDenied, Op: updateGroup}, rack.FailureAccessDenied, "not authorized", 0},
	} {
		for _, stored := range [][]string{nil, {perZone(1)}} {
			t.Run(fmt.Sprint(c.fault.Kind, stored), func(t *testing.T) {
				t.Parallel()
				env := racktest.New(t)
				r := env.AddRack(karpenterRack)
				if stored != nil {
					r.Change(stored...)
				}
				before, failing := r.Params(), r.Groups()[1].Name
				c := c
				c.fault.Group = failing
				clearFault := r.Inject(c.fault)

				apply := requireRolledBack(t, env, r, r.Set(perZone(3)), before)
				require.EqualValues(t, c.code, apply.Error.Code)
				require.Contains(t, apply.Error.Message, failing)
				require.Contains(t, apply.Error.Message, c.reason)
				pending := 0
				for _, left := range apply.Leftovers {
					if strings.Contains(left.Resource, failing) {
						pending += left.Pending
					}
				}
				require.Equal(t, c.pending, pending)

				clearFault()
				r.Change(perZone(3))
				require.Equal(t, 9, readyNodes(r))
			})
		}
	}
}

func TestNodesThatNeverJoinRollBackAtTheDeadline(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	before, failing := r.Params(), r.Groups()[2].Name
	r.Inject(sandbox.Fault{Kind: sandbox.NeverJoin, Group: failing})

	apply := requireRolledBack(t, env, r, r.Set(perZone(2), "terraform_update_timeout=10s"), before)
	require.EqualValues(t, rack.FailureDeadline, apply.Error.Code)
	require.Contains(t, apply.Error.Message, failing)
	require.Equal(t, inEachZone(1, 2, 100), r.Sizes())
}

func TestCancelRollsBack(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	before := r.Params()
	apply, _ := raiseAndHold(t, r, 2)
	env.Cancel(apply)

	apply = requireRolledBack(t, env, r, apply, before)
	require.EqualValues(t, rack.FailureCancelled, apply.Error.Code)
	require.Equal(t, inEachZone(1, 2, 100), r.Sizes())
	history := r.History()
	require.Equal(t, []client.HistoryKind{client.HistoryKindRollback, client.HistoryKindSet}, []client.HistoryKind{history[0].Kind, history[1].Kind})
	require.Equal(t, &apply.ID, history[0].ApplyID)
	require.Nil(t, history[0].New)
}

func TestDegradedGroupBlocksNeitherTheRollbackNorTheNextApply(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	before, failing := r.Params(), r.Groups()[0].Name
	raiseQuota := r.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Group: failing})
	requireRolledBack(t, env, r, r.Set(perZone(2)), before)

	// EKS goes on showing the old complaint, although launches work again.
	r.Inject(sandbox.Fault{Kind: sandbox.StaysDegraded, Group: failing})
	raiseQuota()
	require.Equal(t, rack.GroupDegraded, r.Groups()[0].Status)
	r.Change(perZone(3))
	require.Equal(t, 9, readyNodes(r))
}

func TestPassingTroubleOnlyDelays(t *testing.T) {
	t.Parallel()
	for _, fault := range []sandbox.Fault{
		{Kind: sandbox.Throttle, Service: "eks", Times: 4},
		{Kind: sandbox.Throttle, Op: updateGroup, Times: 8},
		{Kind: sandbox.Busy, Times: 6},
		{Kind: sandbox.ServerError, Op: updateGroup, Times: 8},
		{Kind: sandbox.ServerError, Service: sandbox.Kubernetes, Times: 4},
		{Kind: sandbox.LostReply, Op: updateGroup, Times: 6},
	} {
		t.Run(fmt.Sprint(fault.Kind, " ", fault.Service, fault.Op), func(t *testing.T) {
			t.Parallel()
			env := racktest.New(t)
			r := env.AddRack(karpenterRack)
			r.Inject(fault)

			apply := r.Change(perZone(2))
			require.Equal(t, inEachZone(2, 2, 100), r.Sizes())
			require.Len(t, effectiveUpdates(r), 3)
			require.ElementsMatch(t, raiseNotices(2, r.Groups()...), env.Notices(apply))
		})
	}
}
