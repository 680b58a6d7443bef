package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestParamsReadsWhatWasLastCommitted(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	storetest.AddRack(t, s, "prod", nil)
	succeed(t, s, "prod", rack.Values{"a": "1"})

	p, err := s.Params(t.Context(), "prod")
	require.NoError(t, err)
	settings := rack.Settings{Version: storetest.Version, Values: rack.Values{"a": "1"}}
	require.Equal(t, store.Params{RackID: readProd(t, s).ID, Revision: 2, QueueEdits: 2, Settings: settings}, p)

	_, err = s.Params(t.Context(), "missing")
	require.Equal(t, store.NoRack("missing"), err)
}
