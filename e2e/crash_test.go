package e2e

import (
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// requireRaisedOnce holds if a raise to two nodes a zone succeeded, with nothing said or done twice.
func requireRaisedOnce(t *testing.T, env *racktest.Env, r *racktest.Rack, apply client.Apply) {
	t.Helper()
	env.Expect(apply, client.StatusSucceeded)
	require.ElementsMatch(t, raiseNotices(2, r.Groups()...), env.Notices(apply))
	require.Len(t, effectiveUpdates(r), 3)
	require.Equal(t, 6, readyNodes(r))
}

// stallWrites holds rackd's updates of groups in the cloud, before or after they take effect, so
// that a worker is certain to be in the middle of a step.
func stallWrites(t *testing.T, env *racktest.Env, afterEffect bool) (await, release func()) {
	var first sync.Once
	reached, released := make(chan struct{}), make(chan struct{})
	stall := func(call sandbox.Call) {
		if call.Op == updateGroup {
			first.Do(func() { close(reached) })
			<-released
		}
	}
	hook := sandbox.Hook{Before: stall}
	if afterEffect {
		hook = sandbox.Hook{After: stall}
	}
	env.Cloud.AddHook(hook)
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return func() {
		racktest.Until(t, "a write to reach the cloud", func() bool {
			select {
			case <-reached:
				return true
			default:
				return false
			}
		})
	}, release
}

// shortLease is for tests that wait for a lease to run out.
var shortLease = racktest.WithSettings("RACKD_LEASE_TERM=3s")

func TestRestartedServerFinishesAfterKill(t *testing.T) {
	t.Parallel()
	for name, afterEffect := range map[string]bool{"before the cloud acts": false, "before the reply arrives": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := racktest.New(t, racktest.WithoutServer(), shortLease)
			first := env.Spawn()
			r := env.AddRack(karpenterRack)
			await, release := stallWrites(t, env, afterEffect)
			apply := r.Set(perZone(2))
			await()
			first.Kill()
			release()

			env.Spawn()
			requireRaisedOnce(t, env, r, apply)
			require.Contains(t, env.Get("/metrics").Body, "rackd_takeovers_total 1\n")
		})
	}
}

func TestSecondServerFinishesAfterKill(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithoutServer(), shortLease)
	first := env.Spawn()
	r := env.AddRack(karpenterRack)
	await, release := stallWrites(t, env, true)
	apply := r.Set(perZone(2))
	await()
	second := env.Start()
	first.Kill()
	release()
	requireRaisedOnce(t, env, r, apply)
	require.Contains(t, second.Get("/metrics").Body, "rackd_takeovers_total 1\n")
}

func TestPausedServerDoesNoHarmWhenItWakes(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithoutServer(), shortLease)
	first := env.Spawn()
	r := env.AddRack(karpenterRack)
	await, release := stallWrites(t, env, true)
	apply := r.Set(perZone(2))
	await()
	first.Pause()
	release()
	env.Start()
	requireRaisedOnce(t, env, r, apply)
	story := env.Story(apply)

	first.Resume()
	require.Equal(t, 200, first.Get("/readyz").Status)
	first.Stop()
	require.Equal(t, story, env.Story(apply))
	requireRaisedOnce(t, env, r, apply)
}

func TestShutdownEndsStreamsAndHandsAppliesOver(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithoutServer())
	first := env.Spawn()
	r := env.AddRack(karpenterRack)
	apply, release := raiseAndHold(t, r, 2)
	stream, err := first.Client.ListEvents(t.Context(), apply.ID, nil, client.Accept("text/event-stream"))
	require.NoError(t, err)
	defer stream.Body.Close()

	first.Stop()
	require.NotContains(t, first.Log.String(), "outlasted the shutdown")
	require.NotContains(t, first.Log.String(), `"level":"ERROR"`)
	release()
	env.Start()
	requireRaisedOnce(t, env, r, apply)
	require.Contains(t, env.Get("/metrics").Body, "rackd_takeovers_total 0\n", "nobody had to wait for a lease to expire")
}

func TestShutdownHandsOverInTheMiddleOfACall(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	await, release := stallWrites(t, env, true)
	apply := r.Set(perZone(2))
	await()
	env.Servers()[0].Stop()
	release()

	env.Start()
	requireRaisedOnce(t, env, r, apply)
	require.Contains(t, env.Get("/metrics").Body, "rackd_takeovers_total 0\n")
}

func TestOnlyConsecutiveDeathsCountAgainstAnApply(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	apply, _ := raiseAndHold(t, s.Rack, 2)
	db, err := pgx.Connect(t.Context(), s.env.DatabaseURL)
	require.NoError(t, err)
	defer db.Close(t.Context())
	// setDeaths reports how many deaths the apply had on record.
	setDeaths := func(n int) (before int) {
		const swap = `UPDATE applies SET takeovers = $1 FROM (SELECT takeovers FROM applies) AS old RETURNING old.takeovers`
		require.NoError(t, db.QueryRow(t.Context(), swap, n).Scan(&before))
		return before
	}

	setDeaths(10)
	racktest.Until(t, "a run that only waits to clear the count", func() bool { return setDeaths(10) == 0 })

	racktest.Until(t, "the apply to give up", func() bool {
		setDeaths(11)
		return s.env.Refresh(apply).Error != nil
	})
	require.Contains(t, s.env.Refresh(apply).Error.Message, "11 workers in a row stopped")
}

func TestAnUpdateThatEKSDoesNotKnowIsJudgedByItsGroup(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	db, err := pgx.Connect(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	defer db.Close(t.Context())
	apply, release := raiseAndHold(t, r, 2)

	env.Servers()[0].Stop()
	forged, err := db.Exec(t.Context(), `UPDATE applies SET steps = jsonb_set(
		jsonb_set(steps::jsonb, '{0,journal,update_id}', '"00000000-0000-0000-0000-000000000000"'), '{0,journal,sent}', 'true')::json`)
	require.NoError(t, err)
	require.EqualValues(t, 1, forged.RowsAffected())
	env.Start()
	release()

	requireRaisedOnce(t, env, r, apply)
}
