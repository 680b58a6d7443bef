package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// pacedRacks registers racks of one account, and then restarts the server at that many AWS calls a second.
func pacedRacks(t *testing.T, callsPerSecond int, specs ...sandbox.Spec) (*racktest.Env, []*racktest.Rack) {
	env := racktest.New(t)
	var racks []*racktest.Rack
	for i, spec := range specs {
		spec.Name = fmt.Sprint("rack-", i)
		racks = append(racks, env.AddRack(spec))
	}
	env.Servers()[0].Stop()
	env.Start(fmt.Sprint("RACKD_AWS_CALLS_PER_SECOND=", callsPerSecond))
	return env, racks
}

var smallRack = sandbox.Spec{Karpenter: true, Zones: 1}

// behindABacklog returns two racks, and an apply on a third whose plan keeps their account's calls waiting for a minute.
func behindABacklog(t *testing.T) (*racktest.Env, []*racktest.Rack, client.Apply) {
	large := smallRack
	for i := range 60 {
		large.ExtraGroups = append(large.ExtraGroups, fmt.Sprint("other-", i))
	}
	env, racks := pacedRacks(t, 1, large, smallRack, smallRack)
	apply := racks[0].Set(perZone(2))
	racktest.Until(t, "the backlog to show in the metrics", func() bool {
		return !strings.Contains(env.Get("/metrics").Body, "rackd_aws_capacity_wait_seconds_total 0\n")
	})
	return env, racks[1:], apply
}

func TestViewersDoNotStopTheAppliesOfTheirAccount(t *testing.T) {
	t.Parallel()
	env, racks := pacedRacks(t, 20, smallRack, smallRack)
	viewer := env.As(client.RoleViewer, racks[0].Name())
	polling, stop := context.WithCancel(t.Context())
	var pollers sync.WaitGroup
	defer pollers.Wait()
	defer stop()
	for range 30 {
		pollers.Go(func() {
			for polling.Err() == nil {
				_, _ = viewer.Client.ListNodeGroupsWithResponse(polling, racks[0].Name())
			}
		})
	}
	racktest.Until(t, "the viewers to use up the burst", func() bool { return env.Cloud.Calls()["eks:ListNodegroups"] > 8 })

	require.Empty(t, racks[1].Plan(perZone(2)).Blockers)
	apply := racks[1].Change(perZone(2))

	require.NotContains(t, env.Story(apply), "waiting for its turn")
}

func TestOverlappingReadsShareAnObservationThatIsNotOlderThanThem(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(smallRack)
	group := r.Groups()[0].Name
	env.Cloud.ResetLog()
	described, resume := make(chan struct{}), make(chan struct{})
	var first sync.Once
	env.Cloud.AddHook(sandbox.Hook{After: func(call sandbox.Call) {
		held := false
		if call.Op == "DescribeNodegroup" {
			first.Do(func() { held = true })
		}
		if held {
			close(described)
			<-resume
		}
	}})
	var early, late sync.WaitGroup
	expect := func(desired int) func() {
		return func() {
			reply, err := env.Client.ListNodeGroupsWithResponse(t.Context(), r.Name())
			if assert.NoError(t, err) {
				assert.Equal(t, desired, reply.JSON200.Items[0].Desired)
			}
		}
	}
	early.Go(expect(1))
	<-described
	require.NoError(t, r.Scale(group, 2))

	const readers = 30
	for range readers {
		late.Go(expect(2))
	}
	late.Wait()
	close(resume)
	early.Wait()

	require.Less(t, env.Cloud.Calls()["eks:ListNodegroups"], readers/3)
}

// Run with the race detector, this shows that no view writes to the observation that it shares.
func TestViewsOnlyReadTheirObservation(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, Build: true, Workloads: true})
	for _, view := range []string{"/node-groups", "/pools", "/drift", "/advice"} {
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() { assert.Equal(t, http.StatusOK, env.Get(r.Path(view)).Status, view) })
		}
		readers.Wait()
	}
}

func TestABacklogHoldsUpNeitherACancelNorADeadline(t *testing.T) {
	t.Parallel()
	env, racks, inBacklog := behindABacklog(t)
	waiting, overdue := racks[0].Set(perZone(2)), racks[1].Set(perZone(2))
	racktest.Until(t, "the wait to show", func() bool {
		return slices.Contains(racktest.Codes(env.Refresh(waiting).Warnings), "aws_capacity")
	})
	require.Contains(t, env.Story(waiting), "waiting for its turn")

	_, err := scene{racks[1], t, env}.database().Exec(t.Context(), `UPDATE applies SET deadline = now() WHERE id = $1`, overdue.ID)
	require.NoError(t, err)
	require.EqualValues(t, "deadline_exceeded", env.Expect(overdue, client.StatusRolledBack).Error.Code)
	for _, apply := range []client.Apply{waiting, inBacklog} {
		env.Cancel(apply)
		require.EqualValues(t, "cancelled", env.Expect(apply, client.StatusRolledBack).Error.Code)
	}
	require.Empty(t, env.Cloud.Writes())
}

func TestAReadWithNoCapacityGetsRetryAfter(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a read to give up")
	}
	t.Parallel()
	env, racks, _ := behindABacklog(t)
	checked := racks[0].Info().LastCheck

	refusal := env.Get(racks[0].Path("/drift"))

	require.Equal(t, http.StatusServiceUnavailable, refusal.Status)
	require.Equal(t, "5", refusal.Header.Get("Retry-After"))
	require.Equal(t, checked, racks[0].Info().LastCheck, "the rack is not unreachable")
}
