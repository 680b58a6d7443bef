package service_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// fullAccount admits no read, and remembers the last that asked.
type fullAccount struct {
	cloud.AWS
	asked cloud.Reader
}

func (a *fullAccount) Connect(rack.Access) cloud.Conn { return cloud.Conn{AWS: a} }

func (a *fullAccount) Admit(_ context.Context, reader cloud.Reader) (context.Context, error) {
	a.asked = reader
	return nil, cloud.ErrNoCapacity
}

func TestOnlyAnOperatorsPlansAndChangesReadForAChange(t *testing.T) {
	f, account := newFixture(t), &fullAccount{}
	f.Service = service.New(service.Config{Store: f.store, Cloud: account})
	forChange := func(err error) bool {
		require.True(t, rack.IsBusy(err), err)
		return account.asked.ForChange
	}
	ch := setting(perZone, "2")
	ch.PlanFirst = true

	require.True(t, forChange(errOf(f.Plan(t.Context(), f.admin, "prod", ch))))
	require.False(t, forChange(errOf(f.Plan(t.Context(), f.caller(service.TokenSpec{Name: "viewer", Role: rack.Viewer}), "prod", ch))))
	require.True(t, forChange(errOf(f.try(ch))))
	require.False(t, forChange(errOf(f.Drift(t.Context(), f.admin, "prod"))))
	require.True(t, forChange(errOf(f.try(service.Change{Request: rack.Request{Kind: rack.KindImport}}))))
}
