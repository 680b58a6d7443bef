package service_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

const (
	patience = time.Minute
	perZone  = "karpenter_system_node_min_count_per_az"
	pace     = "node_max_unavailable_percentage"
	timeout  = "terraform_update_timeout"
)

var karpenterOn = rack.Values{"karpenter_auth_mode": "true", "karpenter_enabled": "true"}

// fixture is a service with rack "prod" and no cloud, so a test panics if anything calls one.
// The test plays the worker.
type fixture struct {
	*service.Service
	t     *testing.T
	url   string
	store *store.Store
	admin service.Caller
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, url: storetest.URL(t), admin: service.Local()}
	f.store = storetest.Open(t, f.url)
	f.Service = service.New(service.Config{Store: f.store})
	storetest.AddRack(t, f.store, "prod", karpenterOn)
	return f
}

func (f *fixture) replica() *service.Service {
	return service.New(service.Config{Store: storetest.Open(f.t, f.url)})
}

func (f *fixture) secret(spec service.TokenSpec) string {
	f.t.Helper()
	_, secret, err := f.CreateToken(f.t.Context(), f.admin, spec)
	require.NoError(f.t, err)
	return secret
}

func (f *fixture) caller(spec service.TokenSpec) service.Caller {
	f.t.Helper()
	c, err := f.Authenticate(f.t.Context(), f.secret(spec), "")
	require.NoError(f.t, err)
	return c
}

func setting(name, value string) service.Change {
	return service.Change{Request: rack.Request{Kind: rack.KindSet, Params: map[string]string{name: value}}}
}

func (f *fixture) try(ch service.Change) (rack.Apply, error) {
	return f.Change(f.t.Context(), f.admin, "prod", ch)
}

func (f *fixture) change(ch service.Change) rack.Apply {
	f.t.Helper()
	a, err := f.try(ch)
	require.NoError(f.t, err)
	return a
}

func (f *fixture) set(name, value string) rack.Apply {
	f.t.Helper()
	return f.change(setting(name, value))
}

// end takes a live apply to a final status as a worker would.
func (f *fixture) end(id string, status rack.Status) {
	f.t.Helper()
	lease := storetest.Claim(f.t, f.store, id)
	if status == rack.StatusRolledBack {
		require.NoError(f.t, lease.RollBack(f.t.Context(), store.Rollback{Cause: rack.Failure{Code: rack.FailureQuota, Message: "out of vCPUs"}}))
	}
	require.NoError(f.t, f.Finish(f.t.Context(), lease, store.Outcome{Status: status}))
}

func (f *fixture) apply(id string) rack.Apply {
	f.t.Helper()
	a, err := f.Apply(f.t.Context(), f.admin, id)
	require.NoError(f.t, err)
	return a
}

func (f *fixture) params() service.Params {
	f.t.Helper()
	p, err := f.Params(f.t.Context(), f.admin, "prod", service.ParamsQuery{})
	require.NoError(f.t, err)
	return p
}

func (f *fixture) audit(filter rack.AuditFilter) []rack.AuditEntry {
	f.t.Helper()
	page, err := f.AuditLog(f.t.Context(), f.admin, filter, service.Paging{})
	require.NoError(f.t, err)
	return page.Items
}

func requireRefusal(t *testing.T, code rack.Code, err error) rack.Error {
	t.Helper()
	refusal, ok := errors.AsType[*rack.Error](err)
	require.True(t, ok, "want a refusal, got %v", err)
	require.Equal(t, code, refusal.Code, refusal.Detail)
	return *refusal
}

// errOf drops a call's result.
func errOf[T any](_ T, err error) error { return err }

// allPages follows a list's cursors in pages of two.
func allPages[T any](t *testing.T, list func(service.Paging) (service.Page[T], error)) []T {
	t.Helper()
	var items []T
	for paging := (service.Paging{Limit: 2}); ; {
		page, err := list(paging)
		require.NoError(t, err)
		items = append(items, page.Items...)
		if paging.Cursor = page.NextCursor; paging.Cursor == "" {
			return items
		}
	}
}
