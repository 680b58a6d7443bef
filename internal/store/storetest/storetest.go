// Package storetest sets up a store for tests, and plays a worker's part without River.
package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Version is the version of the racks that AddRack makes.
var Version = rack.Version{Major: 3, Minor: 25, Patch: 7}

// New opens a store on a database of its own.
func New(t testing.TB) *store.Store { return Open(t, URL(t)) }

// Open opens a store, as one more replica would, until the test ends.
func Open(t testing.TB, url string, options ...store.Option) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), url, options...)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// AddRack stores a rack without reading any cloud.
func AddRack(t testing.TB, s *store.Store, name string, values rack.Values) rack.Rack {
	t.Helper()
	r, err := s.CreateRack(t.Context(), rack.Rack{
		Name:            name,
		Access:          rack.Access{Region: "us-east-2", Cluster: name},
		ClusterARN:      "arn:aws:eks:us-east-2:123456789012:cluster/" + name,
		Owner:           rack.OwnerRackd,
		Settings:        rack.Settings{Version: Version, Values: values},
		MaxNodeIncrease: rack.DefaultMaxNodeIncrease,
	}, rack.AuditEntry{Action: rack.ActionRackRegister, Outcome: rack.AuditAccepted, Rack: name, Actor: "ops"})
	require.NoError(t, err)
	return r
}

// JobID is the id of the job that owns a started apply.
func JobID(t testing.TB, s *store.Store, applyID string) (id int64) {
	t.Helper()
	require.NoError(t, s.Pool().QueryRow(t.Context(), `SELECT job_id FROM applies WHERE id = $1`, applyID).Scan(&id))
	return id
}

// Claim takes the lease on a live apply, as its job would.
func Claim(t testing.TB, s *store.Store, applyID string) *store.Lease {
	t.Helper()
	lease, err := s.Claim(t.Context(), applyID, JobID(t, s, applyID))
	require.NoError(t, err)
	return lease
}
