package chaos

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// These tests show that the checker can fail. They break rackd in the test's own database.
const (
	// The triggers that close an ended apply would stop the replaced worker too.
	noFence = `DROP TRIGGER ended_is_final ON applies; DROP TRIGGER ended_is_final ON events;
		CREATE OR REPLACE FUNCTION hold_lease(apply text, claimed bigint, term interval) RETURNS void
		LANGUAGE sql AS 'UPDATE applies SET lease_until = clock_timestamp() + term WHERE id = apply'`

	valuesNotRestored = `CREATE FUNCTION sabotage() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			UPDATE racks SET params = params || '{"` + perZoneParam + `": "2"}' WHERE id = NEW.rack_id;
			RETURN NEW;
		END $$;
		CREATE TRIGGER sabotage AFTER UPDATE ON applies FOR EACH ROW WHEN (NEW.status = 'rolled_back') EXECUTE FUNCTION sabotage()`

	stepsNotUndone = `CREATE FUNCTION sabotage() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.status = 'rolling_back' THEN NEW.steps = '[]'; END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER sabotage BEFORE UPDATE ON applies FOR EACH ROW EXECUTE FUNCTION sabotage()`

	intact = `SELECT`
)

var (
	cancelledRaise       = change{param: perZoneParam, value: "2", cancel: true}
	cancelledReplacement = change{param: diskParam, value: "30", cancel: true}
)

func (f *fleet) execute(sql string) {
	conn, err := pgx.Connect(f.t.Context(), f.DatabaseURL)
	require.NoError(f.t, err)
	defer conn.Close(f.t.Context())
	_, err = conn.Exec(f.t.Context(), sql)
	require.NoError(f.t, err)
}

// broken names the invariants that have findings, in the checker's order.
func (f findings) broken() (names []string) {
	for _, finding := range f {
		name, _, _ := strings.Cut(finding, ":")
		names = append(names, name)
	}
	return slices.Compact(names)
}

// A worker waits for the cloud while its apply is taken over, cancelled and ended. Then its answer comes.
func TestTheCheckerNoticesABrokenFence(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sabotage string
		broken   []string
	}{
		"intact": {intact, nil},
		"broken": {noFence, []string{cloudMatches, noOverlap, wholeStreams}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, 1, 1)
			f.execute(c.sabotage)
			var held atomic.Bool
			answered := make(chan struct{})
			answer := sync.OnceFunc(func() { close(answered) })
			defer answer()
			f.Cloud.AddHook(sandbox.Hook{After: func(call sandbox.Call) {
				if call.Op == "ListNodegroups" && !held.Swap(true) {
					<-answered
				}
			}})

			r := f.clients.submit(t.Context(), f.racks[0].Name(), cancelledRaise)
			require.NoError(t, r.err)
			racktest.Until(t, "the worker to call the cloud", held.Load)
			f.clients.cancel(t.Context(), r)
			// What the sweeper does, had it taken the worker for dead.
			f.execute(`WITH job AS (INSERT INTO river_job (kind, queue, max_attempts, args)
					SELECT kind, queue, max_attempts, args FROM river_job WHERE id = (SELECT job_id FROM applies) RETURNING id)
				UPDATE applies SET epoch = epoch + 1, job_id = (SELECT id FROM job)`)
			f.clients.follow(t.Context(), r)
			answer()
			racktest.Until(t, "the old worker to stop", func() bool {
				return strings.Contains(f.replicas[0].Log.String(), "passed to another worker")
			})

			found := check(f.gather())
			require.Equal(t, c.broken, found.broken(), found)
		})
	}
}

// cancelMidway cancels each change once the cloud has taken it, and before any node has joined.
func (f *fleet) cancelMidway(changes ...change) {
	r := f.racks[0]
	defer r.HoldJoins()()
	for _, change := range changes {
		before := len(r.Writes("UpdateNodegroupConfig", "CreateNodegroup"))
		request := f.clients.submit(f.t.Context(), r.Name(), change)
		require.NoError(f.t, request.err)
		racktest.Until(f.t, "a write in each zone", func() bool { return len(r.Writes("UpdateNodegroupConfig", "CreateNodegroup")) >= before+zones })
		f.clients.cancel(f.t.Context(), request)
		f.clients.follow(f.t.Context(), request)
	}
}

func TestTheCheckerNoticesABrokenRollback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sabotage string
		change   change
		broken   []string
	}{
		"values not restored": {valuesNotRestored, cancelledRaise, []string{replays, cloudMatches}},
		"steps not undone":    {stepsNotUndone, cancelledReplacement, []string{cloudMatches, noOrphans, noOverlap}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, 1, 1)
			f.execute(c.sabotage)
			f.cancelMidway(c.change)
			found := check(f.gather())
			require.Equal(t, c.broken, found.broken(), found)
		})
	}
}

// The same rollbacks pass when nothing is broken, and one false detail in their evidence is enough.
func TestTheCheckerNoticesEachKindOfLie(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, 1)
	f.cancelMidway(cancelledRaise, cancelledReplacement)
	f.clients.use(t.Context(), f.racks[0].Name(), []change{{roll: true}, {trim: true}})
	truth := f.gather()
	require.Empty(t, check(truth))
	terminates := truth[0].terminatesOf(truth[0].applies[3])
	require.Len(t, terminates, zones)
	terminate := slices.IndexFunc(truth[0].writes, func(write sandbox.Write) bool { return write.Seq == terminates[0].Seq })

	for _, lie := range []struct {
		invariant string
		alter     func(e *evidence)
	}{
		{ends, func(e *evidence) { e.applies[1].Status = client.StatusRunning }},
		{ends, func(e *evidence) { e.requests[0].err = errors.New("no answer") }},
		{ends, func(e *evidence) { e.requests[0].cancel = false }},
		{oneApply, func(e *evidence) { e.requests = e.requests[:1] }},
		{oneApply, func(e *evidence) { e.requests[0].applies = []string{e.applies[0].ID, e.applies[1].ID} }},
		{replays, func(e *evidence) { e.history = e.history[:len(e.history)-1] }},
		{replays, func(e *evidence) { e.requests[0].ended.Status = client.StatusSucceeded }},
		{cloudMatches, func(e *evidence) { e.groups[0].Sizes.Min = 2 }},
		{cloudMatches, func(e *evidence) { e.objects = nil }},
		{cloudMatches, func(e *evidence) { e.groups[0].ReleaseVersion = "1.34.1-20251002" }},
		{drainedFirst, func(e *evidence) { e.writes[0].Update = &rack.GroupUpdate{Desired: new(0)} }},
		{drainedFirst, func(e *evidence) { e.writes[terminate].Pods = []string{"default/web"} }},
		{drainedFirst, func(e *evidence) { e.writes[terminate].Repeat = true }},
		{drainedFirst, func(e *evidence) { e.writes[terminate].Before = &rack.Sizes{Min: 2, Desired: 2} }},
		{drainedFirst, func(e *evidence) { e.writes[terminate].Running = new(3) }},
		{drainedFirst, func(e *evidence) { e.writes[terminate].Effective = false }},
		{drainedFirst, func(e *evidence) { e.writes = append(e.writes, e.writes[terminate]) }},
		{noOrphans, func(e *evidence) { e.groups[0] = e.groups[1] }},
		{noOrphans, func(e *evidence) { e.templates = []string{"left-over"} }},
		{noOverlap, func(e *evidence) { e.applies[1].StartedAt = e.applies[0].StartedAt }},
		{noOverlap, func(e *evidence) { e.writes[0].Time = e.applies[1].FinishedAt.Add(-time.Microsecond) }},
		{wholeStreams, func(e *evidence) { e.requests[0].events = e.requests[0].events[1:] }},
		{wholeStreams, func(e *evidence) { e.requests[0].events = slices.Repeat(e.requests[0].events, 2) }},
	} {
		e := truth[0]
		e.requests, e.applies, e.groups, e.writes = slices.Clone(e.requests), slices.Clone(e.applies), slices.Clone(e.groups), slices.Clone(e.writes)
		lie.alter(&e)
		found := check([]evidence{e})
		require.Equal(t, []string{lie.invariant}, found.broken(), found)
	}
}
