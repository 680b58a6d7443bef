package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestSaveReplacesRisksUnlessNil(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	risks := []rack.Risk{{Message: "replaces three nodes"}}
	require.NoError(t, lease.Save(t.Context(), store.Progress{Risks: risks}))
	require.NoError(t, lease.Save(t.Context(), store.Progress{}))
	require.Equal(t, risks, readApply(t, s, lease.Apply.ID).Risks)

	require.NoError(t, lease.Save(t.Context(), store.Progress{Risks: []rack.Risk{}}))
	require.Empty(t, readApply(t, s, lease.Apply.ID).Risks)
}

func TestSystemZonesAreReplacedUnlessNil(t *testing.T) {
	t.Parallel()
	in := func(zone string) []rack.SystemZone {
		return []rack.SystemZone{{Zone: zone, Subnets: []string{"subnet-" + zone}}}
	}
	s := storetest.New(t)
	r := storetest.AddRack(t, s, "prod", nil)
	require.Nil(t, r.SystemZones)

	require.NoError(t, s.RecordCheck(t.Context(), r, rack.DriftCheck{}, in("a")))
	require.NoError(t, s.RecordCheck(t.Context(), r, rack.DriftCheck{Error: "denied"}, nil))
	lease := storetest.Claim(t, s, start(t, s, "prod", rack.Values{"a": "1"}).ID)
	require.Equal(t, in("a"), lease.Rack.SystemZones)

	require.NoError(t, lease.Save(t.Context(), store.Progress{SystemZones: in("b")}))
	require.NoError(t, lease.Save(t.Context(), store.Progress{}))
	require.Equal(t, in("b"), readProd(t, s).SystemZones)

	storetest.Claim(t, s, lease.Apply.ID)
	require.ErrorIs(t, lease.Save(t.Context(), store.Progress{SystemZones: in("c")}), store.ErrLeaseLost)
	require.Equal(t, in("b"), readProd(t, s).SystemZones)
}
