package store_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestOverlappingReadsOfParamsGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	storetest.AddRack(t, s, "prod", nil)
	storetest.AddRack(t, s, "staging", rack.Values{"a": "staging"})
	gone, cancel := context.WithCancel(t.Context())
	cancel()

	busy, stop := context.WithCancel(t.Context())
	defer stop()
	var others errgroup.Group
	var begun sync.WaitGroup
	for _, name := range []string{"prod", "staging", "staging", "missing", "nul\x00"} {
		begun.Add(1)
		others.Go(func() error {
			for begun.Done(); busy.Err() == nil; {
				_, _ = s.Params(gone, name) // a caller that has left must not fail the rest
				p, err := s.Params(t.Context(), name)
				switch name {
				case "prod":
				case "staging":
					if p.Values["a"] != name || p.Version != storetest.Version {
						return fmt.Errorf("staging read as %v: %w", p, err)
					}
					clear(p.Values) // each caller owns its values
				default:
					if err == nil || err.Error() != store.NoRack(name).Error() {
						return fmt.Errorf("%q read as %v: %w", name, p, err)
					}
				}
			}
			return nil
		})
	}
	begun.Wait()

	for i := range 20 {
		values := rack.Values{"a": strconv.Itoa(i)}
		succeed(t, s, "prod", values)
		p, err := s.Params(t.Context(), "prod")
		require.NoError(t, err)
		require.Equal(t, values, p.Values, "a read sees the commit before it")
	}
	stop()
	require.NoError(t, others.Wait())
}
