package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/sandbox"
)

// updateTime is how long the sandbox's EKS takes over an update.
const updateTime = 5 * time.Second

// BenchmarkReady lets each rack's nodes join at another moment, while rackd and the AWS CLI both wait for them.
func BenchmarkReady(b *testing.B) {
	aws := tool(b, "aws", "sudo apt-get install awscli", "brew install awscli")
	s := newSite(b)
	r := s.serve("all")
	clusters := s.addRacks(r, "rack", size(12, 2), nil)
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime})

	ours, theirs := make([]time.Duration, len(clusters)), make([]time.Duration, len(clusters))
	each(b, len(clusters), len(clusters), func(ctx context.Context, i int) error {
		cluster := clusters[i]
		time.Sleep(time.Duration(i) * time.Second) // the CLI takes a core to start
		release := cluster.HoldJoins()
		id, err := r.raise(ctx, cluster.Name(), 2)
		if err != nil {
			return err
		}
		for len(cluster.Writes("UpdateNodegroupConfig")) < 3 && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}

		var ended, returned time.Time
		var waiters errgroup.Group
		waiters.Go(func() error {
			err := r.succeeded(ctx, id)
			ended = time.Now()
			return err
		})
		waiters.Go(func() error {
			wait := exec.CommandContext(ctx, aws, "eks", "wait", "nodegroup-active", "--endpoint-url", s.cloud.URL(),
				"--region", cluster.Access().Region, "--cluster-name", cluster.Name(), "--nodegroup-name", cluster.Groups()[0].Name)
			// The CLI takes an empty AWS_PROFILE for a profile's name.
			wait.Env = slices.DeleteFunc(s.cloud.Env(), func(setting string) bool { return strings.HasSuffix(setting, "=") })
			wait.Env = append(wait.Env, "PATH="+os.Getenv("PATH"), "HOME="+os.Getenv("HOME"))
			out, err := wait.CombinedOutput()
			if returned = time.Now(); err != nil {
				return fmt.Errorf("aws eks wait: %w: %s", err, out)
			}
			return nil
		})
		time.Sleep(12*time.Second + time.Duration(i)*3100*time.Millisecond)
		ready := time.Now()
		release()
		err = waiters.Wait()
		ours[i], theirs[i] = ended.Sub(ready), returned.Sub(ready)
		return err
	})

	early := func(lags []time.Duration) int {
		return len(slices.DeleteFunc(slices.Clone(lags), func(lag time.Duration) bool { return lag >= 0 }))
	}
	describe := func(lags []time.Duration) string {
		return fmt.Sprintf("%s, %d of %d early", spread(lags), early(lags), len(lags))
	}
	report(figure{"Last Ready node to the apply's end", describe(ours), "aws eks wait: " + describe(theirs),
		"at most 2 s, never early", slices.Max(ours) <= 2*time.Second && early(ours) == 0})
}

// BenchmarkGroups raises racks of three zones and of one, in turn.
func BenchmarkGroups(b *testing.B) {
	s := newSite(b)
	r := s.serve("all")
	clusters := s.addRacks(r, "rack", size(30, 4), func(i int, spec *sandbox.Spec) {
		spec.Account, spec.Zones = account(i), []int{3, 1}[i%2]
	})
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime, Join: 10 * time.Second})
	var took [2][]time.Duration
	for i, d := range r.timeRaises(clusters, 2, 330*time.Millisecond) {
		took[i%2] = append(took[i%2], d)
	}
	noLonger("Raising three groups, against one", took[0], took[1])
}

// BenchmarkCalls counts what one raise asks of EKS, on a replica that has never seen the rack.
func BenchmarkCalls(b *testing.B) {
	s := newSite(b)
	front := s.serve("api")
	clusters := s.addRacks(front, "rack", 1, nil)
	s.serve("worker", "RACKD_DRIFT_INTERVAL=0") // a check for drift is no part of the raise
	join := size(120*time.Second, 10*time.Second)
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime, Join: join})
	s.cloud.ResetLog()
	front.timeRaises(clusters, 2, 0)

	calls := 0
	for call, n := range s.cloud.Calls() {
		if strings.HasPrefix(call, "eks:") {
			calls += n
		}
	}
	b.Log(s.cloud.Calls())
	report(figure{fmt.Sprintf("EKS calls for three groups, joining after %.0f s", join.Seconds()), fmt.Sprint(calls), "", "at most 60", calls <= 60})
}

// BenchmarkResume kills the worker in the middle of a run, when its lease is newest, and waits
// for the next worker's first call to the cluster.
func BenchmarkResume(b *testing.B) {
	s := newSite(b)
	front := s.serve("api")
	cluster := s.addRacks(front, "rack", 1, nil)[0]
	worker := s.serve("worker", "RACKD_DRIFT_INTERVAL=0")
	release := cluster.HoldJoins()
	id := front.raiseAll([]*sandbox.Cluster{cluster})[0]
	until(b, "the groups to be raised", func() bool { return len(cluster.Writes("UpdateNodegroupConfig")) == 3 })

	// A run of a waiting apply lists the nodes once, before any other call. The hook holds it there.
	var catching atomic.Bool
	caught, proceed := make(chan time.Time), make(chan struct{})
	s.cloud.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		if call.Op == "list nodes" && catching.CompareAndSwap(true, false) {
			caught <- time.Now()
			<-proceed
		}
	}})
	catch := func() time.Time {
		catching.Store(true)
		select {
		case at := <-caught:
			return at
		case <-time.After(patience):
			b.Fatal("no worker took the apply up")
			return time.Time{}
		}
	}

	var took [2][]time.Duration
	catch()
	for round := range size(8, 2) {
		standingBy, victim := round%2 == 0, worker
		if standingBy {
			// The held run keeps its lease, so the new replica cannot have the apply before the kill.
			worker = s.serve("worker", "RACKD_DRIFT_INTERVAL=0")
		}
		killed := time.Now()
		victim.kill()
		proceed <- struct{}{}
		if !standingBy {
			worker = s.serve("worker", "RACKD_DRIFT_INTERVAL=0")
		}
		took[round%2] = append(took[round%2], catch().Sub(killed))
	}
	proceed <- struct{}{}
	release()
	err := front.succeeded(b.Context(), id)
	require.NoError(b, err)
	for i, by := range []string{"another replica", "a restart"} {
		report(figure{"Resuming after kill -9, by " + by, spread(took[i]), "", "at most 10 s", slices.Max(took[i]) <= 10*time.Second})
	}
}
