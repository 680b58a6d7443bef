package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// outsideCall names one call of an apply in a way that holds from one run to the next.
type outsideCall struct {
	undoing bool
	stage   int // 0 until the plan is stored
	op      string
	mutates bool
	nth     int // among the stage's calls of that op, from 1
}

// point is the moment before a call reaches the cloud, or the one between its effect and its reply.
type point struct {
	outsideCall
	after bool
}

// trial is one rack's run of a scenario, with at most one crash.
type trial struct {
	scenario *crashScenario
	point    *point // nil: a clean run
	scene    scene
	apply    client.Apply
	// endHooks lets the instances that a trim has terminated go. Until then, a repeated terminate would cost a second node.
	endHooks func()

	mu          sync.Mutex
	calls       []outsideCall
	cancelledAt outsideCall   // zero until the cancel
	due         *sandbox.Call // whose reply is the point
	crashed     bool
	frozen      chan struct{} // set from the point until the worker is dead, and then closed
}

func (tr *trial) String() string {
	when := "before"
	if tr.point.after {
		when = "after"
	}
	return fmt.Sprintf("%s, stage %d, %s %s %d", tr.scenario.name, tr.point.stage, when, tr.point.op, tr.point.nth)
}

// runTrials runs the trials to their ends in one installation. Each rack is held at its point while
// the others reach theirs, so that one kill -9 serves them all.
func runTrials(t *testing.T, trials []*trial) {
	env := racktest.New(t, racktest.WithoutServer(), racktest.WithSandbox(sandbox.Options{}))
	env.Start(racktest.APIOnly)
	worker := env.Spawn(racktest.WorkerOnly)
	db, err := pgxpool.New(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	t.Cleanup(db.Close)

	byCluster := map[string]*trial{}
	var prepared []client.Apply
	for n, trial := range trials {
		trial.build(t, env, n)
		byCluster[trial.scene.Name()] = trial
		if prepare := trial.scenario.prepare; prepare != nil {
			prepared = append(prepared, prepare(trial.scene))
		}
	}
	for _, apply := range prepared {
		env.Wait(apply)
	}
	// With no worker, no rack gets a head start.
	worker.Kill()
	env.Cloud.ClearFaults()
	env.Cloud.ResetLog()
	for _, trial := range trials {
		trial.endHooks = func() {}
		if trial.scenario.trims() {
			trial.endHooks = sync.OnceFunc(trial.scene.Inject(sandbox.Fault{Kind: sandbox.HookHangs}))
		}
		trial.apply = trial.scenario.start(trial.scene)
	}

	watch := func(see func(*trial, sandbox.Call)) func(sandbox.Call) {
		return func(call sandbox.Call) {
			// Credentials are fetched once in a process's life, and belong to no step.
			if trial := byCluster[call.Cluster]; trial != nil && call.Service != "sts" {
				see(trial, call)
			}
		}
	}
	defer env.Cloud.AddHook(sandbox.Hook{
		Before: watch(func(tr *trial, call sandbox.Call) { tr.before(db, call) }), After: watch((*trial).after),
	})()
	defer thaw(trials)

	worker = env.Spawn(racktest.WorkerOnly)
	for awaitPoints(t, db, trials) {
		worker.Kill()
		thaw(trials)
		// As if the five seconds of each lease had passed.
		_, err := db.Exec(t.Context(), `UPDATE river_job SET attempted_at = now() - interval '1 minute' WHERE state = 'running';
			UPDATE applies SET lease_until = now() WHERE finished_at IS NULL`)
		require.NoError(t, err)
		worker = env.Spawn(racktest.WorkerOnly)
	}
	for _, trial := range trials {
		trial.apply = env.Wait(trial.apply)
		trial.endHooks()
	}
}

// awaitPoints reports true when it is time to kill the worker, and false when every apply has ended.
// On a slow machine the kill comes early, lest a held call time out; the other racks then crash twice.
func awaitPoints(t *testing.T, db *pgxpool.Pool, trials []*trial) (kill bool) {
	const longestHold = 10 * time.Second
	since := time.Now()
	racktest.Until(t, "the applies to reach their points or their ends", func() bool {
		held, live := 0, 0
		for _, trial := range trials {
			if trial.hold() != nil {
				held++
			}
		}
		require.NoError(t, db.QueryRow(t.Context(), `SELECT count(*) FROM applies WHERE finished_at IS NULL`).Scan(&live))
		if kill = held > 0; !kill {
			since = time.Now()
		}
		return held == live || time.Since(since) > longestHold
	})
	return kill
}

func thaw(trials []*trial) {
	for _, trial := range trials {
		trial.mu.Lock()
		if trial.frozen != nil {
			close(trial.frozen)
			trial.frozen = nil
		}
		trial.mu.Unlock()
	}
}

func (tr *trial) hold() chan struct{} {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.frozen
}

// dropIfFrozen keeps a call waiting until its worker is dead, and then takes it no further.
func (tr *trial) dropIfFrozen() {
	if frozen := tr.hold(); frozen != nil {
		<-frozen
		panic(http.ErrAbortHandler)
	}
}

func (tr *trial) before(db *pgxpool.Pool, call sandbox.Call) {
	tr.dropIfFrozen()
	defer tr.dropIfFrozen()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	var id string
	var plan []rack.Step
	seen := outsideCall{op: call.Op, mutates: call.Mutates, nth: 1}
	err := db.QueryRow(context.Background(), `SELECT id, status = 'rolling_back', steps FROM applies WHERE rack = $1 ORDER BY position DESC LIMIT 1`,
		call.Cluster).Scan(&id, &seen.undoing, &plan)
	if !assert.NoError(tr.scene.t, err) {
		return
	}
	seen.stage = stageAtWork(plan, seen.undoing)
	for slices.Contains(tr.calls, seen) {
		seen.nth++
	}
	tr.calls = append(tr.calls, seen)
	if slices.ContainsFunc(plan, func(step rack.Step) bool { return step.Kind == steps.TrimGroups{}.Kind() && step.Journal.Sent }) {
		tr.endHooks()
	}

	lastChance := seen.stage > 0 && !slices.ContainsFunc(plan, func(step rack.Step) bool { return step.Stage > seen.stage && step.Reversibility != rack.Final })
	due := lastChance && call.Mutates && cmp.Or(tr.scenario.cancelAt, call.Op) == call.Op
	if tr.scenario.undone && due && tr.cancelledAt == (outsideCall{}) {
		_, err := tr.scene.env.Client.CancelApplyWithResponse(context.Background(), id, nil)
		assert.NoError(tr.scene.t, err)
		tr.cancelledAt = seen
	}
	switch {
	case tr.point == nil || tr.point.outsideCall != seen:
	case tr.point.after:
		tr.due = &call
	default:
		tr.crashed, tr.frozen = true, make(chan struct{})
	}
}

func (tr *trial) after(call sandbox.Call) {
	defer tr.dropIfFrozen()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.due != nil && *tr.due == call {
		tr.due, tr.crashed, tr.frozen = nil, true, make(chan struct{})
	}
}

// stageAtWork is the first stage that is not done, or the last one with something to undo.
func stageAtWork(plan []rack.Step, undoing bool) (stage int) {
	for _, step := range plan {
		switch {
		case !undoing && step.Status != rack.StepDone:
			return step.Stage
		case undoing && step.Journal.Intended && !step.Journal.Kept && step.Status != rack.StepUndone:
			stage = step.Stage
		}
	}
	return stage
}
