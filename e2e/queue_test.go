package e2e

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

func TestConcurrentChangesRunInOrder(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	env.Start()
	r := env.AddRack(karpenterRack)
	var senders errgroup.Group
	for count := 2; count <= 7; count++ {
		senders.Go(func() error {
			request := client.SetParamsRequest{Params: racktest.Values(perZone(count))}
			_, err := env.Servers()[count%2].Client.SetParamsWithResponse(t.Context(), r.Name(), nil, request)
			return err
		})
	}
	require.NoError(t, senders.Wait())

	applies := r.Applies()
	require.Len(t, applies, 6)
	slices.Reverse(applies)
	var free time.Time
	var value *string
	var minimums []int
	for _, apply := range applies {
		apply = env.Expect(apply, client.StatusSucceeded)
		require.False(t, apply.StartedAt.Before(free), "two applies overlapped")
		require.Equal(t, value, apply.Changes[0].Old, "each builds on the one before")
		free, value = *apply.FinishedAt, apply.Changes[0].New
		count, err := strconv.Atoi(*value)
		require.NoError(t, err)
		minimums = append(minimums, count, count, count)
	}
	var written []int
	for _, write := range effectiveUpdates(r) {
		written = append(written, *write.Update.Min)
	}
	require.Equal(t, minimums, written)
	require.Equal(t, *value, r.Params()[perZoneParam])
	require.Equal(t, inEachZone(minimums[len(minimums)-1], 7, 100), r.Sizes())
}

func TestQueuedChangeSurvivesTheRollbackBeforeIt(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	first, release := raiseAndHold(t, r, 4)
	other := r.Set("node_max_unavailable_percentage=50")
	same := r.Set(perZone(2))
	require.Equal(t, client.StatusQueued, other.Status)
	require.NotContains(t, r.Params(), "node_max_unavailable_percentage", "values are written when their apply starts")

	env.Cancel(first)
	env.Expect(first, client.StatusRolledBack)
	release()
	env.Expect(other, client.StatusSucceeded)
	same = env.Expect(same, client.StatusSucceeded)
	require.Equal(t, []client.Change{{Param: perZoneParam, New: new("2")}}, same.Changes)
	require.Subset(t, r.Params(), client.Values{perZoneParam: "2", "node_max_unavailable_percentage": "50"})
	require.Equal(t, inEachZone(2, 4, 100), r.Sizes())
	for _, group := range r.Groups() {
		require.Equal(t, 50, group.MaxUnavailablePercent)
	}
}
