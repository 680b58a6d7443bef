package service_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

// These are defaults, which rapid's own flags override.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func TestReplayingHistoryGivesTheStoredValues(t *testing.T) {
	f := newFixture(t)
	ctx, racks := t.Context(), 0
	values := map[string][]string{
		perZone: {"1", "2", "9"}, pace: {"0", "50"}, "node_disk": {"20", "80"}, "karpenter_node_labels": {"", "team=a", "team=b"},
	}
	rapid.Check(t, func(rt *rapid.T) {
		racks++
		name := storetest.AddRack(t, f.store, fmt.Sprint("rack-", racks), karpenterOn).Name
		current := func() rack.Rack {
			r, err := f.Rack(ctx, f.admin, name)
			require.NoError(rt, err)
			return r
		}
		ask := func(req rack.Request) {
			req.Confirm = true
			if _, err := f.Change(ctx, f.admin, name, service.Change{Request: req}); err != nil {
				require.Contains(rt, []rack.Code{rack.CodeInvalid, rack.CodeQueueFull}, rack.CodeOf(err), err)
			}
		}
		seen := map[int64]rack.Settings{}

		rt.Repeat(map[string]func(*rapid.T){
			"set": func(rt *rapid.T) {
				typed := map[string]string{}
				names := rapid.SampledFrom([]string{perZone, pace, "node_disk", "karpenter_node_labels"})
				for _, param := range rapid.SliceOfN(names, 1, 3).Draw(rt, "params") {
					typed[param] = rapid.SampledFrom(values[param]).Draw(rt, param)
				}
				ask(rack.Request{Kind: rack.KindSet, Params: typed})
			},
			"version": func(rt *rapid.T) {
				ask(rack.Request{Kind: rack.KindVersion, Version: rack.Version{Major: 3, Minor: 25, Patch: rapid.IntRange(6, 8).Draw(rt, "patch")}})
			},
			"revert": func(rt *rapid.T) {
				ask(rack.Request{Kind: rack.KindRevert, Revision: rapid.Int64Range(1, current().Revision).Draw(rt, "revision")})
			},
			"succeed": func(*rapid.T) {
				if live := current().LiveApply; live != "" {
					f.end(live, rack.StatusSucceeded)
				}
			},
			"fail": func(rt *rapid.T) {
				live := current().LiveApply
				if live == "" {
					return
				}
				lease := storetest.Claim(t, f.store, live)
				keep := rapid.SampledFrom([][]string{nil, {"node_disk"}}).Draw(rt, "keep")
				require.NoError(rt, lease.RollBack(ctx, store.Rollback{Keep: keep}))
				if keep == nil {
					require.Equal(rt, seen[lease.Rack.Revision-min(int64(len(lease.Apply.Changes)), 1)], current().Settings)
				}
				seen[current().Revision] = current().Settings
				status := rapid.SampledFrom([]rack.Status{rack.StatusRolledBack, rack.StatusNeedsAttention}).Draw(rt, "status")
				require.NoError(rt, f.Finish(ctx, lease, store.Outcome{Status: status}))
			},
			"": func(*rapid.T) {
				r := current()
				seen[r.Revision] = r.Settings
			},
		})

		history, err := f.History(ctx, f.admin, rack.HistoryFilter{Rack: name}, service.Paging{Limit: service.MaxPageSize})
		require.NoError(rt, err)
		replayed := rack.Settings{Version: storetest.Version}.With()
		for _, row := range slices.Backward(history.Items) {
			next := replayed.With(row.Change)
			require.Equal(rt, []rack.Change{row.Change}, replayed.Diff(next), "each row starts where the last one ended")
			replayed = next
		}
		require.Equal(rt, current().Settings, replayed)
		require.Len(rt, seen, int(current().Revision))
		for revision, settings := range seen {
			past, err := f.Params(ctx, f.admin, name, service.ParamsQuery{Revision: &revision})
			require.NoError(rt, err)
			require.Equal(rt, settings, past.Settings)
		}
	})
}

func TestRevertRestoresAbsenceWithEveryGuard(t *testing.T) {
	f := newFixture(t)
	large := setting(perZone, "40")
	large.Confirm = true
	f.end(f.change(large).ID, rack.StatusSucceeded)
	revert := func(revision int64) (rack.Apply, error) {
		return f.try(service.Change{Request: rack.Request{Kind: rack.KindRevert, Revision: revision}})
	}

	a, err := revert(1)
	require.NoError(t, err)
	f.end(a.ID, rack.StatusSucceeded)
	require.Equal(t, karpenterOn, f.params().Values)
	requireRefusal(t, rack.CodeConfirmationRequired, errOf(revert(2)))

	history, err := f.History(t.Context(), f.admin, rack.HistoryFilter{Kind: " Revert"}, service.Paging{})
	require.NoError(t, err)
	require.Len(t, history.Items, 1)
	diff, err := f.Diff(t.Context(), f.admin, service.Side{Rack: "prod", Revision: new(int64(2))}, service.Side{Rack: "prod"})
	require.NoError(t, err)
	require.Equal(t, []rack.Change{history.Items[0].Change}, diff.Changes)
}

func TestReadingThePast(t *testing.T) {
	f := newFixture(t)
	a := f.set(pace, "10")
	read := func(q service.ParamsQuery) (service.Params, error) { return f.Params(t.Context(), f.admin, "prod", q) }

	past, err := read(service.ParamsQuery{At: a.CreatedAt.Add(-time.Microsecond), Effective: true, Group: "Karpenter"})
	require.NoError(t, err)
	require.EqualValues(t, 1, past.Revision)
	require.Empty(t, past.ETag)
	require.Equal(t, "1", past.Values[perZone])
	require.NotContains(t, past.Values, timeout)

	requireRefusal(t, rack.CodeNotFound, errOf(read(service.ParamsQuery{At: a.CreatedAt.Add(-time.Hour)})))
	requireRefusal(t, rack.CodeNotFound, errOf(read(service.ParamsQuery{Revision: new(int64(3))})))
	requireRefusal(t, rack.CodeBadRequest, errOf(read(service.ParamsQuery{At: a.CreatedAt, Revision: new(int64(1))})))
}

func TestASlipInAFilterDoesNotReadAsNoChanges(t *testing.T) {
	f := newFixture(t)
	storetest.AddRack(t, f.store, "old", rack.Values{"node_disks": "2"})
	history := func(filter rack.HistoryFilter) (service.Page[rack.HistoryRow], error) {
		return f.History(t.Context(), f.admin, filter, service.Paging{})
	}
	refusal := requireRefusal(t, rack.CodeBadRequest, errOf(history(rack.HistoryFilter{Param: "node_disc"})))
	require.Contains(t, refusal.Detail, `did you mean "node_disk"`)
	for _, filter := range []rack.HistoryFilter{{Rack: "Prod", Param: "Karpenter_Enabled"}, {Param: "node_disks"}} {
		page, err := history(filter)
		require.NoError(t, err)
		require.Len(t, page.Items, 1, filter)
	}
}

func TestAnExportHoldsNoConnectionAndIgnoresLaterWrites(t *testing.T) {
	f := newFixture(t)
	const rows = 2*service.MaxPageSize + 1
	many := rack.Values{}
	for i := range rows {
		many[fmt.Sprint("param_", i)] = "1"
	}
	storetest.AddRack(t, f.store, "wide", many)

	export, err := f.ExportHistory(t.Context(), f.admin, rack.HistoryFilter{})
	require.NoError(t, err)
	f.set(pace, "10")
	ids := map[int64]bool{}
	for row, err := range export {
		require.NoError(t, err)
		require.False(t, ids[row.ID])
		require.Zero(t, f.store.Pool().Stat().AcquiredConns())
		ids[row.ID] = true
	}
	require.Len(t, ids, rows+len(karpenterOn))
}

func TestQueriesThatPostgresCannotHoldAreRefused(t *testing.T) {
	f := newFixture(t)
	ctx, none := t.Context(), service.Paging{}
	for _, bad := range []string{"a\x00", "a\xff"} {
		for _, err := range []error{
			errOf(f.History(ctx, f.admin, rack.HistoryFilter{Rack: bad}, none)),
			errOf(f.History(ctx, f.admin, rack.HistoryFilter{Param: bad}, none)),
			errOf(f.History(ctx, f.admin, rack.HistoryFilter{Actor: bad}, none)),
			errOf(f.History(ctx, f.admin, rack.HistoryFilter{Kind: rack.HistoryKind(bad)}, none)),
			errOf(f.History(ctx, f.admin, rack.HistoryFilter{}, service.Paging{Cursor: bad})),
			errOf(f.AuditLog(ctx, f.admin, rack.AuditFilter{Actor: bad}, none)),
			errOf(f.Racks(ctx, f.admin, service.RackFilter{Search: bad}, none)),
			errOf(f.Racks(ctx, f.admin, service.RackFilter{Param: pace, Value: &bad}, none)),
			errOf(f.Params(ctx, f.admin, "prod", service.ParamsQuery{Group: bad})),
		} {
			requireRefusal(t, rack.CodeBadRequest, err)
		}
		for _, err := range []error{
			errOf(f.Change(ctx, f.admin, bad, setting(pace, "1"))),
			errOf(f.Cancel(ctx, f.admin, bad)),
			errOf(f.RevokeToken(ctx, f.admin, bad)),
		} {
			requireRefusal(t, rack.CodeNotFound, err)
		}
	}
	require.Len(t, f.audit(rack.AuditFilter{Outcome: rack.AuditRefused}), 6)

	for _, paging := range []service.Paging{
		{Limit: -1},
		{Limit: service.MaxPageSize + 1},
		{Cursor: base64.RawURLEncoding.EncodeToString([]byte(`{"l":"racks","k":"\u0000"}`))},
		{Cursor: base64.RawURLEncoding.EncodeToString([]byte(`{"l":"history"}`))},
	} {
		requireRefusal(t, rack.CodeBadRequest, errOf(f.Racks(ctx, f.admin, service.RackFilter{}, paging)))
	}
}
