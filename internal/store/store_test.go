package store_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestReplicasMigrateTogether(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	var replicas errgroup.Group
	for range 4 {
		replicas.Go(func() error {
			s, err := store.Open(t.Context(), url)
			if err == nil {
				s.Close()
			}
			return err
		})
	}
	require.NoError(t, replicas.Wait())
}

func TestANewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	for name, upgrade := range map[string]string{
		"ours":    `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`,
		"River's": `INSERT INTO river_migration (line, version) VALUES ('main', 9999)`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := pgtest.URL(t)
			exec(t, storetest.Open(t, url), upgrade)
			_, err := store.Open(t.Context(), url)
			require.ErrorContains(t, err, "newer rackd")
		})
	}
}

func TestAMalformedURLKeepsItsPassword(t *testing.T) {
	t.Parallel()
	_, err := store.Open(t.Context(), "postgres://ops:hunter%zz2@127.0.0.1:notaport/rackd")
	require.ErrorContains(t, err, "not valid")
	require.NotContains(t, err.Error(), "hunter")
}

func TestAnOutageIsUnavailableAndLosesNothing(t *testing.T) {
	t.Parallel()
	server := pgtest.Private(t)
	s := storetest.Open(t, server.URL("postgres"))
	storetest.AddRack(t, s, "prod", nil)
	lease := storetest.Claim(t, s, start(t, s, "prod", rack.Values{"a": "1"}).ID)

	server.Crash()
	for range 3 { // first on connections that have died, then on none
		_, err := s.Params(t.Context(), "prod")
		require.Equal(t, rack.CodeUnavailable, rack.CodeOf(err), err)
		require.Equal(t, rack.CodeUnavailable, rack.CodeOf(lease.Renew(t.Context())))
		require.Equal(t, rack.CodeUnavailable, rack.CodeOf(finish(t.Context(), lease, rack.StatusSucceeded)))
	}

	require.NoError(t, server.Resume(t.Context()))
	require.Eventually(t, func() bool { return lease.Renew(t.Context()) == nil }, patience, tick)
	require.Equal(t, rack.Values{"a": "1"}, readProd(t, s).Values)
}

func TestAChangeCommitsWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	before := readProd(t, s)

	_, err := tryStart(t.Context(), s, "prod", rack.Settings{Version: storetest.Version, Values: rack.Values{"a": "2"}})
	require.ErrorContains(t, err, "applies_one_live", "the database allows one live apply to a rack")

	refusal := errors.New("thought better of it")
	require.ErrorIs(t, s.WithRack(t.Context(), "prod", func(tx *store.RackTx) error {
		tx.Enqueue(rack.Apply{ID: "never"})
		return refusal
	}), refusal)

	require.Equal(t, before, readProd(t, s))
	for _, table := range []string{"applies", "river_job", "history"} {
		require.Equal(t, 1, count(t, s, table), table)
	}
	require.NoError(t, lease.Renew(t.Context()))
}

func TestANameAndAClusterBelongToOneRack(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	r := storetest.AddRack(t, s, "prod", nil)
	entry := rack.AuditEntry{Outcome: rack.AuditAccepted}

	namesake := r
	namesake.ClusterARN = "arn:other"
	_, err := s.CreateRack(t.Context(), namesake, entry)
	require.Equal(t, store.NameTaken("prod"), err)
	r.Name = "twin"
	_, err = s.CreateRack(t.Context(), r, entry)
	require.Equal(t, store.ClusterTaken("prod"), err)
}

func TestPruneDropsOnlyExpiredKeys(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	old := store.Key{PrincipalID: "ci-bot", Key: "old", Fingerprint: []byte{1}}
	fresh := store.Key{PrincipalID: "ci-bot", Key: "fresh", Fingerprint: []byte{1}}
	require.NoError(t, s.WithRack(t.Context(), "prod", func(tx *store.RackTx) error {
		tx.Remember(old, lease.Apply.ID)
		tx.Remember(fresh, lease.Apply.ID)
		return nil
	}))
	exec(t, s, `UPDATE idempotency_keys SET created_at = now() - interval '25 hours' WHERE key = 'old'`)
	require.NoError(t, s.Prune(t.Context()))

	for key, want := range map[*store.Key]bool{&old: false, &fresh: true} {
		_, found, err := s.Replay(t.Context(), *key)
		require.NoError(t, err)
		require.Equal(t, want, found, key.Key)
	}
}
