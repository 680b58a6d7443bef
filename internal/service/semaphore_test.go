package service

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestAnOwnerTakesAtMostHalfOfWhatOthersLeave(t *testing.T) {
	t.Parallel()
	s := &semaphore{size: 16}
	var (
		held     []int
		releases []func()
	)
	for _, owner := range strings.Split("abcdef", "") {
		for n := 0; ; n++ {
			release, err := s.acquire(t.Context(), owner, 1)
			if err != nil {
				require.True(t, rack.IsBusy(err), err)
				held = append(held, n)
				break
			}
			releases = append(releases, release, release)
		}
	}
	require.Equal(t, []int{8, 4, 2, 1, 1, 0}, held)
	for _, release := range releases {
		release()
	}
	require.Empty(t, s.shares)
	require.Zero(t, s.taken)

	_, err := s.acquire(t.Context(), "a", 1000)
	require.NoError(t, err, "what is larger than the whole still gets its turn")
	require.Equal(t, 8, s.taken)
}

func TestANewcomerWaitsForNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &semaphore{size: 4, patience: time.Hour}
		work := func() error {
			time.Sleep(time.Second)
			return nil
		}
		var flood sync.WaitGroup
		for _, owner := range strings.Split("abcdefgh", "") {
			for range 50 {
				flood.Go(func() { _ = s.run(t.Context(), owner, work) })
			}
		}
		synctest.Wait()
		began := time.Now()
		require.NoError(t, s.run(t.Context(), "newcomer", work))
		require.LessOrEqual(t, time.Since(began), 4*time.Second, "the backlog takes 100 seconds")
		flood.Wait()
		require.Empty(t, s.shares)
	})
}

func TestAWaitEndsInARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &semaphore{size: 100, serial: true, patience: 10 * time.Second}
		release, err := s.acquire(t.Context(), "a", 1)
		require.NoError(t, err)
		wait := func(ctx context.Context) (time.Duration, error) {
			began := time.Now()
			_, err := s.acquire(ctx, "a", 1)
			return time.Since(began), err
		}

		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = wait(brief)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		late := make(chan error, 1)
		time.AfterFunc(6*time.Second, func() {
			took, err := wait(t.Context())
			assert.Zero(t, took, "nobody joins a line that has stopped moving")
			late <- err
		})
		took, err := wait(t.Context())
		require.True(t, rack.IsBusy(err), err)
		require.Equal(t, s.patience, took)
		require.True(t, rack.IsBusy(<-late))

		release()
		require.Empty(t, s.shares)
	})
}
