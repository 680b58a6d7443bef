//go:build compat

package compat

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const (
	raise       = "karpenter_system_node_min_count_per_az=2"
	pace        = "node_max_unavailable_percentage=50"
	updateGroup = "UpdateNodegroupConfig"
)

// database is an operator's session, as psql would open it.
type database struct {
	t    *testing.T
	pool *pgxpool.Pool
}

func connect(t *testing.T, env *racktest.Env) database {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return database{t, pool}
}

func (db database) text(query string) (text string) {
	db.t.Helper()
	require.NoError(db.t, db.pool.QueryRow(db.t.Context(), `SELECT coalesce((`+query+`)::text, '')`).Scan(&text))
	return text
}

// contents is all that an older replica must leave alone.
func (db database) contents() map[string]string {
	db.t.Helper()
	tables := map[string]string{}
	for _, table := range []string{"racks", "applies", "events", "history", "tokens", "idempotency_keys", "river_job"} {
		tables[table] = db.text(`SELECT string_agg(t::text, E'\n' ORDER BY t::text) FROM ` + table + ` t`)
	}
	return tables
}

// awaitFetches waits until a worker has tried several times to fetch the waiting jobs. Each try
// locks their rows, which leaves a new transaction id in them.
func (db database) awaitFetches() {
	db.t.Helper()
	lockers := map[string]bool{}
	racktest.Until(db.t, "the old worker to try to fetch", func() bool {
		lockers[db.text(`SELECT xmax::text FROM river_job WHERE state = 'available' AND queue = 'applies' ORDER BY id DESC LIMIT 1`)] = true
		return len(lockers) > 10
	})
}

func (db database) awaitNoRun() {
	db.t.Helper()
	racktest.Until(db.t, "the old worker to hand its jobs back", func() bool {
		return db.text(`SELECT count(*) FROM river_job WHERE state = 'running'`) == "0"
	})
}

func errorOf[T any](_ T, err error) error { return err }

func awaitRaised(t *testing.T, cluster *sandbox.Cluster) {
	t.Helper()
	racktest.Until(t, "the group to be raised", func() bool { return cluster.Groups()[0].Sizes.Min == 2 })
}

// requireRaisedOnce holds if the apply succeeds, and neither writes nor says anything twice.
func requireRaisedOnce(t *testing.T, env *racktest.Env, cluster *sandbox.Cluster, apply client.Apply) {
	t.Helper()
	env.Expect(apply, client.StatusSucceeded)
	require.Equal(t, 2, cluster.Groups()[0].Sizes.Min)
	require.Len(t, slices.DeleteFunc(cluster.Writes(updateGroup), func(w sandbox.Write) bool {
		return !w.Effective || w.Update.Min == nil
	}), 1)
	notices := slices.Sorted(slices.Values(env.Notices(apply)))
	require.Equal(t, notices, slices.Compact(slices.Clone(notices)))
}

func requireTakeovers(t *testing.T, worker *racktest.Server, count string) {
	t.Helper()
	require.Contains(t, worker.Get("/metrics").Body, "rackd_takeovers_total "+count+"\n")
}

func TestAnOldReplicaReadsAndChangesNothing(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	env, old := startOld(t)
	db := connect(t, env)
	busy, idle, fresh := old.addRack("busy"), old.addRack("idle"), old.addRack("fresh")
	unregistered := env.AddCluster(sandbox.Spec{Name: "unregistered", Zones: 1})
	require.NoError(t, errorOf(old.api.CreateTokenWithResponse(ctx, nil, client.CreateTokenRequest{Name: "ci", Role: client.RoleViewer})))
	join := busy.HoldJoins()
	running, queued := old.set(busy, raise), old.set(busy, pace)
	awaitRaised(t, busy)

	env.Start(racktest.APIOnly) // migrates

	accepted := env.RackOf(fresh).Set(raise)
	db.awaitNoRun()
	stored, written := db.contents(), len(env.Cloud.Writes())
	join() // the old worker could now finish its apply, and start the queued one

	for doing, err := range map[string]error{
		"start":          errorOf(old.api.SetParamsWithResponse(ctx, "idle", nil, client.SetParamsRequest{Params: racktest.Values(raise)})),
		"queue":          errorOf(old.api.SetParamsWithResponse(ctx, "fresh", nil, client.SetParamsRequest{Params: racktest.Values(pace)})),
		"set a version":  errorOf(old.api.SetVersionWithResponse(ctx, "idle", nil, client.SetVersionRequest{Version: "3.25.8", Confirm: true})),
		"revert":         errorOf(old.api.RevertRackWithResponse(ctx, "fresh", nil, client.RevertRequest{Revision: 1, Confirm: true})),
		"reconcile":      errorOf(old.api.ReconcileRackWithResponse(ctx, "idle", nil, client.ReconcileRequest{Confirm: true})),
		"cancel running": errorOf(old.api.CancelApplyWithResponse(ctx, running.ID, nil)),
		"cancel queued":  errorOf(old.api.CancelApplyWithResponse(ctx, queued.ID, nil)),
		"register":       errorOf(old.api.RegisterRackWithResponse(ctx, nil, registration(unregistered))),
		"update a rack":  errorOf(old.api.UpdateRackWithResponse(ctx, "idle", nil, client.UpdateRackRequest{MaxNodeIncrease: new(7)})),
		"delete a rack":  errorOf(old.api.DeleteRackWithResponse(ctx, "idle", nil)),
		"create a token": errorOf(old.api.CreateTokenWithResponse(ctx, nil, client.CreateTokenRequest{Name: "late", Role: client.RoleAdmin})),
		"revoke a token": errorOf(old.api.RevokeTokenWithResponse(ctx, "ci", nil)),
	} {
		t.Run(doing, func(t *testing.T) {
			require.Equal(t, http.StatusServiceUnavailable, racktest.Refusal(t, err, client.CodeUnavailable).Status)
		})
	}
	old.awaitRefusal(`"status":503`)
	for reading, err := range map[string]error{
		"readiness": errorOf(old.api.GetReadinessWithResponse(ctx)),
		"racks":     errorOf(old.api.ListRacksWithResponse(ctx, nil)),
		"params":    errorOf(old.api.GetParamsWithResponse(ctx, "fresh", nil)),
		"drift":     errorOf(old.api.GetDriftWithResponse(ctx, "idle")),
		"a plan":    errorOf(old.api.PlanChangeWithResponse(ctx, "idle", client.PlanRequest{Params: racktest.Values(raise)})),
		"an apply":  errorOf(old.api.GetApplyWithResponse(ctx, accepted.ID, nil)),
		"events":    errorOf(old.api.ListEventsWithResponse(ctx, running.ID, nil)),
		"history":   errorOf(old.api.ListHistoryWithResponse(ctx, nil)),
		"tokens":    errorOf(old.api.ListTokensWithResponse(ctx, nil)),
		"audit":     errorOf(old.api.ListAuditWithResponse(ctx, nil)),
	} {
		require.NoError(t, err, reading)
	}
	require.Error(t, errorOf(old.api.DeleteRackWithResponse(ctx, "missing", nil)))
	require.Equal(t, "1", db.text(`SELECT count(*) FROM audit WHERE rack = 'missing' AND outcome = 'refused' AND actor_id IS NULL`),
		"it still records what it refuses")
	require.Nil(t, racktest.Decode[client.Apply](env.Get("/v1/applies/"+running.ID), http.StatusOK).ActorID)
	require.Equal(t, new("bootstrap"), accepted.ActorID)
	for _, args := range [][]string{{"serve"}, {"token", "create", "late"}} {
		refused := runReleased(t, env, args...)
		require.Equal(t, 1, refused.ExitCode())
		require.Contains(t, refused.Stderr.String(), "run the newer rackd")
	}
	db.awaitFetches()
	require.Equal(t, stored, db.contents())
	require.Len(t, env.Cloud.Writes(), written)

	worker := env.Start(racktest.WorkerOnly)

	requireRaisedOnce(t, env, fresh, accepted)
	env.Expect(queued, client.StatusSucceeded)
	requireRaisedOnce(t, env, busy, running)
	requireTakeovers(t, worker, "0")
	require.Empty(t, env.RackOf(idle).Applies())
	require.False(t, old.Exited())
}

func TestAnOldWorkerSweepsNothing(t *testing.T) {
	t.Parallel()
	env, old := startOld(t)
	db := connect(t, env)
	cluster := old.addRack("abandoned")
	env.Start(racktest.APIOnly)
	apply := env.RackOf(cluster).Set(raise)

	_, err := db.pool.Exec(t.Context(), `DELETE FROM river_job; UPDATE applies SET lease_until = now() - interval '1 minute' WHERE finished_at IS NULL`)
	require.NoError(t, err, "an operator's session may write")
	old.awaitRefusal(`"pass":"sweep"`)
	require.Equal(t, "0", db.text(`SELECT takeovers FROM applies`))

	worker := env.Start(racktest.WorkerOnly)
	requireRaisedOnce(t, env, cluster, apply)
	requireTakeovers(t, worker, "1")
}

func TestARunThatTheMigrationCutsOffIsHandedOver(t *testing.T) {
	t.Parallel()
	for name, answered := range map[string]bool{"the cloud answers": true, "the cloud never answers": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, old := startOld(t)
			cluster := old.addRack("busy")
			var reached atomic.Bool
			released := make(chan struct{})
			answer := sync.OnceFunc(func() { close(released) })
			defer answer()
			env.Cloud.AddHook(sandbox.Hook{After: func(call sandbox.Call) {
				if call.Op == updateGroup && !reached.Swap(true) {
					<-released
				}
			}})
			apply := old.set(cluster, raise)
			racktest.Until(t, "the old worker's write to reach the cloud", reached.Load)

			upgraded := env.Start()
			if answered {
				answer()
				old.awaitRefusal(`cut short`)
			}

			requireRaisedOnce(t, env, cluster, apply)
			requireTakeovers(t, upgraded, "0")
		})
	}
}

func TestMigratingUnderLoadLosesNoAcceptedChange(t *testing.T) {
	t.Parallel()
	env, old := startOld(t)
	var (
		clients  errgroup.Group
		mu       sync.Mutex
		accepted []client.Apply
		migrated atomic.Bool
	)
	names := []string{"one", "two", "three", "four"}
	for _, name := range names {
		old.addRack(name)
	}
	for _, name := range names {
		// Each client sends changes until the old replica fails one.
		clients.Go(func() error {
			for i := 0; ; i++ {
				late := migrated.Load()
				values := racktest.Values("terraform_update_timeout=" + []string{"3h", "4h"}[i%2])
				answer, err := old.api.SetParamsWithResponse(t.Context(), name, nil, client.SetParamsRequest{Params: values})
				switch refusal, _ := errors.AsType[*client.Error](err); {
				case err == nil && late:
					return errors.New("the old replica accepted a change after the migration")
				case err == nil:
					mu.Lock()
					accepted = append(accepted, *answer.JSON202)
					mu.Unlock()
				case refusal != nil && refusal.Code == client.CodeUnavailable:
					return nil
				case refusal == nil || refusal.Code != client.CodeQueueFull:
					return err
				}
			}
		})
	}
	racktest.Until(t, "the load to build up", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(accepted) >= 40
	})

	upgraded := env.Start()
	migrated.Store(true)

	require.NoError(t, clients.Wait())
	for _, apply := range accepted {
		env.Expect(apply, client.StatusSucceeded)
	}
	require.Equal(t, strconv.Itoa(len(accepted)), connect(t, env).text(`SELECT count(*) FROM applies`), "a refused change leaves no apply")
	requireTakeovers(t, upgraded, "0")
}
