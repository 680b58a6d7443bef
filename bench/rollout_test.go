package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/sandbox"
)

// BenchmarkRollout times a rollout in four equal stages, from its request to its end, against the least that its applies allow.
func BenchmarkRollout(b *testing.B) {
	const stages = 4
	s := newSite(b)
	racks, join := size(200, 20), size(60*time.Second, 10*time.Second)
	r := s.serve("all")
	s.addRacks(r, "rack", racks, inAccounts(0, racks/10))
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime, Join: join})

	request := client.RolloutRequest{Change: client.PlanRequest{Params: client.TypedValues{perZone: 2}}}
	for range stages {
		request.Stages = append(request.Stages, client.StageRequest{Count: new(racks / stages)})
	}
	began := time.Now()
	created, err := r.CreateRolloutWithResponse(b.Context(), nil, request)
	require.NoError(b, err)
	rollout, planning := *created.JSON201, time.Since(began)
	for ticks := time.Tick(time.Second); rollout.Status == client.RolloutStatusRunning; <-ticks {
		now, err := r.GetRolloutWithResponse(b.Context(), rollout.ID)
		require.NoError(b, err)
		rollout = *now.JSON200
	}
	require.Equal(b, client.RolloutStatusSucceeded, rollout.Status, rollout.Detail)

	var slowest [stages]time.Duration
	for _, m := range rollout.Racks {
		apply, err := r.GetApplyWithResponse(b.Context(), *m.ApplyID, nil)
		require.NoError(b, err)
		slowest[m.Stage-1] = max(slowest[m.Stage-1], apply.JSON200.FinishedAt.Sub(*apply.JSON200.StartedAt))
	}
	took, least := rollout.EndedAt.Sub(began), slowest[0]+slowest[1]+slowest[2]+slowest[3]
	ratio := took.Seconds() / least.Seconds()
	report(figure{
		fmt.Sprintf("A rollout to %d racks in %d stages, joining after %.0f s", racks, stages, join.Seconds()),
		fmt.Sprintf("%s, %.2f x; planned in %s", seconds(took), ratio, seconds(planning)), "each stage's slowest apply: " + seconds(least), "at most 1.15 x", ratio <= 1.15,
	})
}
