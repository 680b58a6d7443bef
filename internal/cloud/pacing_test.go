package cloud_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

// pacedAccount is one AWS account on a fake clock, at the default pace.
type pacedAccount struct {
	*testing.T
	cloud.AWS
	load sync.WaitGroup
}

func inAccount(t *testing.T, test func(a *pacedAccount)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := &pacedAccount{T: t, AWS: new(cannedAWS).provider().Connect(rack.Access{Region: "us-east-2", Cluster: "my-rack"}).AWS}
		t.Cleanup(a.load.Wait)
		test(a)
	})
}

// calls makes calls one after the other, and returns how long they took.
func (a *pacedAccount) calls(ctx context.Context, n int) (time.Duration, error) {
	began := time.Now()
	for range n {
		if _, err := a.Cluster(ctx); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

// read is a read of ten calls.
func (a *pacedAccount) read(reader cloud.Reader) error {
	ctx, over := context.WithCancel(a.Context())
	defer over()
	ctx, err := a.Admit(ctx, reader)
	if err == nil {
		_, err = a.calls(ctx, 10)
	}
	return err
}

// poll has 100 readers read again and again until the test ends, and lets them fill the account.
func (a *pacedAccount) poll(reader func(i int) cloud.Reader) {
	for i := range 100 {
		a.load.Go(func() {
			for a.Context().Err() == nil {
				if a.read(reader(i)) != nil {
					time.Sleep(time.Second)
				}
			}
		})
	}
	time.Sleep(time.Minute)
}

func eachItsOwn(i int) cloud.Reader { return cloud.Reader{ID: fmt.Sprint("viewer ", i)} }

func TestAppliesDoNotWaitForReads(t *testing.T) {
	inAccount(t, func(a *pacedAccount) {
		a.poll(eachItsOwn)
		require.Zero(a, a.Backlog())
		require.Zero(a, a.Saturated())

		took, err := a.calls(a.Context(), 10)
		require.NoError(a, err)
		require.Zero(a, took, "reads leave half of the burst")

		took, err = a.calls(a.Context(), 200)
		require.NoError(a, err)
		require.InDelta(a, 10, took.Seconds(), 0.1, "the whole pace")
		require.InDelta(a, 10, a.Saturated().Seconds(), 0.1)
		time.Sleep(3 * time.Second)
		require.Zero(a, a.Saturated())
	})
}

func TestReadsAloneGetTheWholePace(t *testing.T) {
	inAccount(t, func(a *pacedAccount) {
		began := time.Now()
		for range 21 {
			require.NoError(a, a.read(cloud.Reader{}))
		}
		require.InDelta(a, 10, time.Since(began).Seconds(), 0.1)
	})
}

func TestOtherReadersAreServedWhileSomePoll(t *testing.T) {
	for name, c := range map[string]struct {
		pollers func(int) cloud.Reader
		reader  cloud.Reader
	}{
		"a viewer beside one greedy viewer":      {func(int) cloud.Reader { return cloud.Reader{ID: "greedy"} }, cloud.Reader{ID: "modest"}},
		"an operator beside one greedy operator": {func(int) cloud.Reader { return cloud.Reader{ID: "greedy", Preferred: true} }, cloud.Reader{ID: "modest", Preferred: true}},
		"an operator beside many viewers":        {eachItsOwn, cloud.Reader{ID: "operator", Preferred: true}},
	} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *pacedAccount) {
				a.poll(c.pollers)
				for range 10 {
					began := time.Now()
					require.NoError(a, a.read(c.reader))
					require.Less(a, time.Since(began), 2*time.Second)
				}
			})
		})
	}
}

func TestAReadThatCannotBeServedIsRefused(t *testing.T) {
	inAccount(t, func(a *pacedAccount) {
		admitted, err := a.Admit(a.Context(), cloud.Reader{})
		require.NoError(a, err)
		for range 1000 {
			a.load.Go(func() { _, _ = a.Cluster(a.Context()) })
		}
		synctest.Wait()

		began := time.Now()
		var waiting sync.WaitGroup
		for range cloud.MaxWaitingReads {
			waiting.Go(func() { assert.ErrorIs(a, a.read(cloud.Reader{}), cloud.ErrNoCapacity) })
		}
		synctest.Wait()
		require.ErrorIs(a, a.read(cloud.Reader{}), cloud.ErrNoCapacity)
		require.Zero(a, time.Since(began), "one read too many does not wait")

		_, err = a.calls(admitted, 2)
		require.ErrorIs(a, err, cloud.ErrNoCapacity)
		waiting.Wait()
		require.Equal(a, cloud.ReadPatience, time.Since(began))
	})
}

// saturate has applies take every turn until the test ends, with a backlog of half a second. It returns their count of calls.
func (a *pacedAccount) saturate() *atomic.Int64 {
	var made atomic.Int64
	for range 10 {
		a.load.Go(func() {
			for a.Context().Err() == nil {
				_, _ = a.Cluster(a.Context())
				made.Add(1)
			}
		})
	}
	time.Sleep(time.Minute)
	return &made
}

func TestAChangeCanBePlannedWhileAppliesTakeEveryTurn(t *testing.T) {
	inAccount(t, func(a *pacedAccount) {
		made := a.saturate()
		require.ErrorIs(a, a.read(cloud.Reader{Preferred: true}), cloud.ErrNoCapacity)
		require.NoError(a, a.read(cloud.Reader{Preferred: true, ForChange: true}))

		made.Store(0)
		a.poll(func(i int) cloud.Reader { return cloud.Reader{ID: fmt.Sprint(i), Preferred: true, ForChange: true} })
		require.Greater(a, made.Load(), int64(60*cloud.DefaultCallsPerSecond*3/4), "a flood of plans leaves the applies most turns")
	})
}

func TestADeadlineThatPassesInTheWaitForATurnIsNotTheClustersFault(t *testing.T) {
	inAccount(t, func(a *pacedAccount) {
		admitted, err := a.Admit(a.Context(), cloud.Reader{})
		require.NoError(a, err)
		a.saturate()
		bounded, cancel := context.WithTimeout(admitted, time.Second)
		defer cancel()
		_, err = a.calls(bounded, 2)
		require.ErrorIs(a, err, cloud.ErrNoCapacity)
	})
}

func TestOnlyAFewReadsHoldLongLists(t *testing.T) {
	t.Parallel()
	box := sandboxtest.Start(t, sandbox.Options{})
	cluster := sandboxtest.Cluster(t, box, sandbox.Spec{Name: "large", Zones: 1})
	require.NoError(t, cluster.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 501}))
	conn := cloud.NewProvider(box.AWSConfig(), cloud.Options{CallsPerSecond: 10000}).Connect(cluster.Access())
	admit := func() (context.Context, context.CancelFunc) {
		ctx, end := context.WithCancel(t.Context())
		ctx, err := conn.AWS.Admit(ctx, cloud.Reader{})
		require.NoError(t, err)
		return ctx, end
	}
	listPods := func(ctx context.Context) error {
		_, err := conn.Kube.Pods(ctx, "")
		return err
	}
	var endHolder context.CancelFunc
	for range cloud.MaxLargeReads {
		var holder context.Context
		holder, endHolder = admit()
		require.NoError(t, listPods(holder))
	}

	require.NoError(t, listPods(t.Context()), "an apply")
	refused, giveUp := admit()
	_, err := conn.Kube.Nodes(refused, "")
	require.NoError(t, err, "a short list")
	defer time.AfterFunc(time.Second, giveUp).Stop()
	require.Error(t, listPods(refused))

	endHolder()
	next, _ := admit()
	require.NoError(t, listPods(next))
}
