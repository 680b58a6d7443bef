package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

// The invariants of rollouts.
const (
	oncePerRack = "a rollout makes one apply for each rack"
	stageOrder  = "stages go in order"
	parallelism = "a rollout keeps to its parallelism"
	wholeFeed   = "a reader of the feed misses no event"
)

// rolledOut is all that the checker knows of some rollouts.
type rolledOut struct {
	rollouts    []client.Rollout
	applies     []client.Apply
	heard, feed []client.FleetEvent // by a reader during the faults, and afterwards
}

const soak = 500 * time.Millisecond

func TestChaosOfRollouts(t *testing.T) {
	racks, rounds, limit := 6, 1, shortRun
	if *full {
		racks, rounds, limit = 24, 6, fullRun
	}
	const replicas = 3
	f := newFleet(t, replicas, racks)
	ctx, cancel := context.WithTimeout(t.Context(), limit.timeLimit)
	defer cancel()
	storming, calm := context.WithTimeout(ctx, limit.stormLimit)
	defer calm()

	var seen rolledOut
	var resumes int
	used := make(chan error, 1)
	go func() {
		defer calm()
		var err error
		for round := 0; round < rounds && err == nil; round++ {
			err = f.clients.rollOut(ctx, round, &seen, &resumes)
		}
		used <- err
	}()
	faults := f.storm(storming, dice(0), func() {})
	require.NoError(t, <-used)

	witness := f.Start(racktest.APIOnly)
	seen.feed = witness.Feed()
	for _, r := range f.racks {
		seen.applies = append(seen.applies, r.Via(witness.Session).Applies()...)
	}
	t.Logf("seed %d: %d rollouts to %d racks, resumed %d times; process faults: %v", *seed, rounds, racks, resumes, faults)
	require.Empty(t, checkRollouts(seen))

	// The checker can fail.
	last := slices.IndexFunc(seen.applies, func(a client.Apply) bool { return a.ID == *seen.rollouts[0].Racks[racks-1].ApplyID })
	seen.applies[last].StartedAt = &seen.rollouts[0].CreatedAt
	seen.applies, seen.heard = append(seen.applies, seen.applies[last], seen.applies[last]), seen.heard[1:]
	for _, invariant := range []string{oncePerRack, stageOrder, parallelism, wholeFeed} {
		require.Contains(t, fmt.Sprint(checkRollouts(seen)), invariant)
	}
}

// rollOut raises every rack in three stages and reads the feed meanwhile. It resumes the rollout whenever
// a fault has kept a rack from being read.
func (c *clients) rollOut(ctx context.Context, round int, seen *rolledOut, resumes *int) error {
	var r client.Rollout
	err := c.insist(ctx, func() error {
		created, err := c.api.CreateRolloutWithResponse(ctx, &client.CreateRolloutParams{IdempotencyKey: new(fmt.Sprint(round))}, client.RolloutRequest{
			Change: client.PlanRequest{Params: client.TypedValues{"karpenter_system_node_min_count_per_az": 2 + round}}, MaxParallel: 2,
			Stages: []client.StageRequest{{Count: new(1), Soak: soak.String()}, {Count: new(2), Soak: soak.String()}},
		})
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == client.CodeBlocked {
			return errors.New(refusal.Detail) // by a fault, so it is tried again
		} else if err == nil {
			r = *created.JSON201
		}
		return err
	})
	for err == nil && !r.Status.Ended() && pause(ctx, 100*time.Millisecond) {
		err = c.insist(ctx, func() error {
			now, err := c.api.GetRolloutWithResponse(ctx, r.ID)
			if err == nil {
				r, err = *now.JSON200, c.readFeed(ctx, seen)
			}
			if err == nil && r.Status == client.RolloutStatusPaused {
				*resumes++
				_, err = c.api.ResumeRolloutWithResponse(ctx, r.ID, nil, client.ReasonRequest{})
			}
			return err
		})
	}
	seen.rollouts = append(seen.rollouts, r)
	return errors.Join(err, ctx.Err())
}

func (c *clients) readFeed(ctx context.Context, seen *rolledOut) error {
	var after int64
	if len(seen.heard) > 0 {
		after = seen.heard[len(seen.heard)-1].Seq
	}
	page, err := c.api.ListFleetEventsWithResponse(ctx, &client.ListFleetEventsParams{After: &after, Limit: new(1000)})
	if err != nil {
		return err
	}
	for _, e := range page.JSON200.Items {
		if seen.heard = append(seen.heard, e); e.Type == "apply.succeeded" {
			c.ended.Add(3) // the storm is paced by this, for more work at a time than a rollout has
		}
	}
	return nil
}

func checkRollouts(seen rolledOut) (found findings) {
	for _, r := range seen.rollouts {
		stageOf := map[string]int{}
		applies := slices.DeleteFunc(slices.Clone(seen.applies), func(a client.Apply) bool { return a.RolloutID != r.ID })
		for _, m := range r.Racks {
			stageOf[m.Rack] = m.Stage
			own := slices.DeleteFunc(slices.Clone(applies), func(a client.Apply) bool { return a.Rack != m.Rack })
			if len(own) != 1 || own[0].Status != client.StatusSucceeded || m.ApplyID == nil || *m.ApplyID != own[0].ID {
				found.add(oncePerRack, m.Rack, "it is %s, with the applies %+v", m.Status, own)
			}
		}
		for _, a := range applies {
			live := 0
			for _, other := range applies {
				if stageOf[other.Rack] < stageOf[a.Rack] && a.StartedAt.Before(other.FinishedAt.Add(soak)) {
					found.add(stageOrder, a.Rack, "it started at %s, and %s ended at %s", a.StartedAt, other.Rack, other.FinishedAt)
				}
				if !other.StartedAt.After(*a.StartedAt) && other.FinishedAt.After(*a.StartedAt) {
					live++
				}
			}
			if live > r.MaxParallel {
				found.add(parallelism, a.Rack, "%d applies were live when it started", live)
			}
		}
	}
	ends := slices.DeleteFunc(slices.Clone(seen.feed), func(e client.FleetEvent) bool { return e.Type != "apply.succeeded" })
	if len(ends) != len(seen.applies) || !slices.Equal(seen.heard, seen.feed) {
		found.add(wholeFeed, "the fleet", "%d of %d events were heard, and %d of %d applies have one", len(seen.heard), len(seen.feed), len(ends), len(seen.applies))
	}
	return found
}
