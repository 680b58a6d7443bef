package service

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

func TestAnImportIsRefusedIfAnApplyCameWhileItsClusterWasRead(t *testing.T) {
	t.Parallel()
	read := rack.Apply{Request: rack.Request{Kind: rack.KindImport, Import: rack.Import{QueueEdits: 4}}}
	gate := func(r rack.Rack) error {
		return importGate(t.Context(), &candidate{tx: &store.RackTx{Rack: r}, apply: read})
	}
	require.NoError(t, gate(rack.Rack{QueueEdits: 4}))
	require.ErrorContains(t, gate(rack.Rack{QueueEdits: 6, LiveApply: "a"}), "is running apply a")
	require.ErrorContains(t, gate(rack.Rack{QueueEdits: 6}), "try again")
}
