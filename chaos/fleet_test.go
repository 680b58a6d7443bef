package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/store"
)

const zones = 3

// fleet is one installation: replicas in processes of their own, a Postgres of its own, and racks.
type fleet struct {
	*racktest.Env
	t        *testing.T
	replicas []*replica
	racks    []*racktest.Rack
	clients  *clients
}

type replica struct {
	*racktest.Process
	database *pgtest.Proxy
	wakesAt  time.Time // zero unless it is paused
}

func newFleet(t *testing.T, replicas, racks int) *fleet {
	if testing.Short() {
		t.Skip("it is a long fault test")
	}
	// Longer for more racks, or their polls alone would keep a small machine busy.
	poll := max(100*time.Millisecond, time.Duration(racks)*8*time.Millisecond)
	timing := sandbox.Timing{Update: 100 * time.Millisecond, Join: 200 * time.Millisecond, Lag: 200 * time.Millisecond, Hook: time.Second}
	f := &fleet{t: t, clients: newClients(t, replicas), Env: racktest.New(t,
		racktest.WithoutServer(), racktest.WithPrivatePostgres(), racktest.WithSettings("RACKD_POLL_INTERVAL="+poll.String()),
		racktest.WithSandbox(sandbox.Options{Seed: *seed, Timing: timing}),
	)}
	f.replicas = make([]*replica, replicas)
	for i := range replicas {
		f.spawn(i)
	}
	for i := range racks {
		// An account each, so that a rack's templates can be told from the others'.
		r := f.AddRack(sandbox.Spec{
			Name: fmt.Sprintf("rack-%02d", i), Account: fmt.Sprintf("%012d", 1+i), Zones: zones, Karpenter: true, OlderRelease: zones,
		})
		require.NoError(t, r.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 2}))
		require.NoError(t, r.Kube.PutWorkload(kubesim.Workload{Name: "router", Replicas: 2, AvoidPools: true, Tolerations: systemNodes}))
		f.racks = append(f.racks, r)
	}
	return f
}

func (f *fleet) spawn(i int) {
	database := pgtest.NewProxy(f.t, f.DatabaseURL)
	f.replicas[i] = &replica{Process: f.Spawn("DATABASE_URL=" + database.URL + "&pool_max_conns=10"), database: database}
	f.clients.network.replicas[i].Store(&f.replicas[i].URL)
}

// processFault strikes the i'th replica, or the database.
type processFault struct {
	name   string
	strike func(f *fleet, i int, random *rand.Rand)
}

var processFaults = []processFault{
	{"kill -9", func(f *fleet, i int, _ *rand.Rand) {
		f.replicas[i].Kill()
		f.spawn(i)
	}},
	// Some pauses end within the lease, some just as it runs out, and some after a takeover.
	{"SIGSTOP and SIGCONT", func(f *fleet, i int, random *rand.Rand) {
		f.replicas[i].Pause()
		f.replicas[i].wakesAt = time.Now().Add(between(random, store.DefaultLeaseTerm/2, 2*store.DefaultLeaseTerm))
	}},
	{"Postgres crash", func(f *fleet, _ int, random *rand.Rand) { f.restartPostgres(f.Postgres.Crash, random) }},
	{"Postgres restart", func(f *fleet, _ int, random *rand.Rand) { f.restartPostgres(f.Postgres.Stop, random) }},
	{"silent connections", func(f *fleet, i int, _ *rand.Rand) { f.replicas[i].database.Silence() }},
	// Postgres never learns that the replica is gone. Unless the replica is idle, it was in the middle of a write.
	{"vanished replica", func(f *fleet, i int, random *rand.Rand) {
		statements := []string{"COMMIT", "INSERT INTO events", "UPDATE applies SET planned"}
		select {
		case <-f.replicas[i].database.VanishAt(statements[random.IntN(len(statements))]):
		case <-time.After(2 * time.Second):
			f.replicas[i].database.Vanish()
		}
		f.replicas[i].Kill()
		f.spawn(i)
	}},
}

func (f *fleet) restartPostgres(halt func(), random *rand.Rand) {
	halt()
	time.Sleep(between(random, 0, time.Second))
	require.NoError(f.t, f.Postgres.Resume(f.t.Context()))
}

// storm makes things go wrong until ctx ends, and then clears the faults. It opens with one process fault of
// each kind, and returns how often each has struck.
func (f *fleet) storm(ctx context.Context, random *rand.Rand, opened func()) map[string]int {
	for _, kind := range []sandbox.FaultKind{sandbox.Throttle, sandbox.ServerError, sandbox.LostReply} {
		f.Cloud.Inject(sandbox.Fault{Kind: kind, Probability: 0.01})
		// Writes are few among the calls, and the ones that matter most.
		for _, op := range []string{
			"UpdateNodegroupConfig", "CreateNodegroup", "DeleteNodegroup", "CreateLaunchTemplate", "DeleteLaunchTemplate",
			"UpdateNodegroupVersion", racktest.Terminate,
			"patch nodes", "patch deployments", "delete nodeoverlays", "delete nodepools", "create pods/eviction",
		} {
			f.Cloud.Inject(sandbox.Fault{Kind: kind, Op: op, Probability: 0.08})
		}
	}
	struck := map[string]int{}
	strike := func(fault processFault) {
		fault.strike(f, random.IntN(len(f.replicas)), random)
		struck[fault.name]++
	}
	for _, fault := range processFaults {
		f.rest(f.t.Context(), time.Second, 0)
		strike(fault)
	}
	opened()
	// A replica is struck four times as often as Postgres.
	hat := []int{0, 0, 0, 1, 1, 1, 2, 3, 4, 5}
	// Paced by the work as well as the clock, so that a slow machine meets no more faults than a fast one.
	for f.rest(ctx, between(random, 200*time.Millisecond, 2*time.Second), 3+random.Int64N(10)) {
		strike(processFaults[hat[random.IntN(len(hat))]])
	}
	f.Cloud.ClearFaults()
	for _, r := range f.replicas {
		r.Resume()
	}
	return struck
}

// rest waits for the period to pass and that many more changes to end, waking the paused replicas
// whose time comes. It reports whether ctx lasted.
func (f *fleet) rest(ctx context.Context, period time.Duration, changes int64) bool {
	end, goal := time.Now().Add(period), f.clients.ended.Load()+changes
	for (time.Now().Before(end) || f.clients.ended.Load() < goal) && pause(ctx, 20*time.Millisecond) {
		for _, r := range f.replicas {
			require.False(f.t, r.Exited(), "a replica died by itself")
			if !r.wakesAt.IsZero() && time.Now().After(r.wakesAt) {
				r.Resume()
				r.wakesAt = time.Time{}
			}
		}
	}
	return ctx.Err() == nil
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

// pause reports whether ctx lasted.
func pause(ctx context.Context, period time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(period):
		return true
	}
}
