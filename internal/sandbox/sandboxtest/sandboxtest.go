// Package sandboxtest starts sandboxes that end with their test.
package sandboxtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/sandbox"
)

// Start runs a sandbox until the test ends.
func Start(t testing.TB, options sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	s, err := sandbox.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// Cluster adds a cluster, or fails the test.
func Cluster(t testing.TB, s *sandbox.Sandbox, spec sandbox.Spec) *sandbox.Cluster {
	t.Helper()
	cluster, err := s.AddCluster(spec)
	require.NoError(t, err)
	return cluster
}
