// Package chaos runs real rackd processes under faults, and then checks rackd's promises against
// what the clients saw, what was stored and what reached the cloud. See docs/faults.md.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

var (
	full = flag.Bool("full", false, "run at full size: 50 racks and 1,000 changes")
	seed = flag.Uint64("seed", 1, "decides the changes and the faults")
)

// size bounds a run in count and in time.
type size struct {
	racks, changesEach int
	// stormLimit ends the faults even if changes remain. Whatever has not ended by timeLimit never will.
	stormLimit, timeLimit time.Duration
}

var (
	shortRun = size{racks: 5, changesEach: 6, stormLimit: 15 * time.Second, timeLimit: 5 * time.Minute}
	fullRun  = size{racks: 50, changesEach: 20, stormLimit: 15 * time.Minute, timeLimit: 25 * time.Minute}
)

// dice gives each part of a run its own stream, so that one part's timing cannot change another's draws.
func dice(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

func TestChaos(t *testing.T) {
	run := shortRun
	if *full {
		run = fullRun
	}
	const replicas = 3
	f := newFleet(t, replicas, run.racks)
	for _, r := range f.racks { // so that even a rack's first trim has work to do
		for _, group := range r.Groups() {
			require.NoError(t, r.Scale(group.Name, 2))
		}
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), run.timeLimit)
	defer cancel()

	var users sync.WaitGroup
	// Each user saves a change until every kind of fault has struck, however fast the machine is.
	opening, opened := context.WithCancel(ctx)
	defer opened()
	for i, r := range f.racks {
		users.Go(func() {
			changes := script(dice(1+i), run.changesEach)
			f.clients.use(ctx, r.Name(), changes[:len(changes)-1])
			<-opening.Done()
			f.clients.use(ctx, r.Name(), changes[len(changes)-1:])
		})
	}
	storming, calm := context.WithTimeout(ctx, run.stormLimit)
	defer calm()
	go func() {
		users.Wait()
		calm()
	}()
	faults := f.storm(storming, dice(0), opened)
	users.Wait()

	seen := f.gather()
	t.Logf("seed %d: %d changes on %d racks in %s", *seed, run.racks*run.changesEach, run.racks, time.Since(began).Round(time.Second))
	t.Logf("process faults: %v", faults)
	t.Logf("clients: %s", &f.clients.network)
	summarise(t, seen)
	require.Empty(t, check(seen), "to draw the same changes and faults again: make chaos SEED=%d", *seed)
}

func summarise(t *testing.T, seen []evidence) {
	kinds, outcomes, writes := map[string]int{}, map[client.Status]int{}, map[string]int{}
	nodeWrites := map[string]int{}
	for _, e := range seen {
		for _, request := range e.requests {
			kinds[request.kind]++
			if request.cancel {
				kinds["with a cancel"]++
			}
		}
		for _, apply := range e.applies {
			outcomes[apply.Status]++
		}
		for _, write := range e.writes {
			writes[fate(write)]++
			if write.Effective && (write.Op == racktest.Terminate || write.Version != nil) {
				nodeWrites[write.Op]++
			}
		}
	}
	t.Logf("changes: %v", kinds)
	t.Logf("outcomes: %v", outcomes)
	t.Logf("writes to the cloud: %v, among them %v", writes, nodeWrites)
}

// findings are broken promises, each named by its invariant.
type findings []string

func (f *findings) add(invariant, rack, format string, args ...any) {
	*f = append(*f, fmt.Sprintf("%s: %s: %s\n", invariant, rack, fmt.Sprintf(format, args...)))
}
