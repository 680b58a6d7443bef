package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestAKeyDoesNotOutliveItsRack(t *testing.T) {
	t.Parallel()
	s, ctx := storetest.New(t), t.Context()
	key := store.Key{PrincipalID: "ci-bot", Key: "launch", Fingerprint: []byte{1}}
	// send returns the id of the apply that answers a request with the key.
	send := func(id string) string {
		require.NoError(t, s.WithRack(ctx, "prod", func(tx *store.RackTx) error {
			first, replayed, err := tx.Replay(ctx, key)
			if replayed {
				id = first.ID
			} else {
				tx.Remember(key, tx.Enqueue(rack.Apply{ID: id}).ID)
			}
			return err
		}))
		return id
	}
	storetest.AddRack(t, s, "prod", nil)
	require.Equal(t, []string{"first", "first"}, []string{send("first"), send("retry")})

	require.NoError(t, s.WithRack(ctx, "prod", func(tx *store.RackTx) error {
		tx.Delete()
		return nil
	}))
	storetest.AddRack(t, s, "prod", nil)

	_, replayed, err := s.Replay(ctx, key)
	require.NoError(t, err)
	require.False(t, replayed)
	require.Equal(t, []string{"second", "second"}, []string{send("second"), send("retry")})
}

func TestPruneGoesOnPastOneBatch(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	exec(t, s, `INSERT INTO idempotency_keys SELECT 'ci-bot', n, '', '', now() - interval '2 days' FROM generate_series(0, 10000) n`)
	require.NoError(t, s.Prune(t.Context()))
	require.Zero(t, count(t, s, "idempotency_keys"))
}
