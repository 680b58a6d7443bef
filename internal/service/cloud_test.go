package service_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
	"github.com/rackd/rackd/internal/service"
)

// cloudFixture is a fixture with a sandbox, and rack "live" adopted from a cluster in it.
type cloudFixture struct {
	*fixture
	sandbox  *sandbox.Sandbox
	cluster  *sandbox.Cluster
	adoption service.Adoption
}

func newCloudFixture(t *testing.T, spec sandbox.Spec) *cloudFixture {
	t.Helper()
	f := &cloudFixture{fixture: newFixture(t), sandbox: sandboxtest.Start(t, sandbox.Options{})}
	f.Service = service.New(service.Config{Store: f.store, Cloud: cloud.NewProvider(f.sandbox.AWSConfig(), cloud.Options{})})
	spec.Name = "live"
	f.cluster = sandboxtest.Cluster(t, f.sandbox, spec)
	var err error
	f.adoption, err = f.Register(t.Context(), f.admin, registrationOf("live", f.cluster))
	require.NoError(t, err)
	return f
}

func registrationOf(name string, cluster *sandbox.Cluster) service.Registration {
	access := cluster.Access()
	return service.Registration{
		Name: name, Version: "3.25.7", Region: access.Region, Cluster: access.Cluster, RoleARN: access.RoleARN, ExternalID: access.ExternalID,
	}
}

func (f *cloudFixture) live() rack.Rack {
	f.t.Helper()
	r, err := f.Rack(f.t.Context(), f.admin, "live")
	require.NoError(f.t, err)
	return r
}

func TestRegistrationImportsWhatTheClusterShows(t *testing.T) {
	f := newCloudFixture(t, sandbox.Spec{Karpenter: true, Disk: 50})
	require.Equal(t, "50", f.live().Values["node_disk"])
	require.Empty(t, f.adoption.Drift.Differences)
	require.Empty(t, f.sandbox.Writes())
	history, err := f.History(t.Context(), f.admin, rack.HistoryFilter{Rack: "live", Kind: rack.HistoryImport}, service.Paging{})
	require.NoError(t, err)
	require.Len(t, history.Items, len(f.live().Values))

	differing := registrationOf("second", sandboxtest.Cluster(t, f.sandbox, sandbox.Spec{Name: "second", Karpenter: true}))
	differing.Params = map[string]string{perZone: "2"}
	adoption, err := f.Register(t.Context(), f.admin, differing)
	require.NoError(t, err)
	require.Len(t, adoption.Drift.Differences, 3)
	require.Equal(t, 3, adoption.Rack.LastCheck.Differences)
}

func TestRegistrationSaysWhyItFailed(t *testing.T) {
	f := newCloudFixture(t, sandbox.Spec{})
	guarded := sandboxtest.Cluster(t, f.sandbox, sandbox.Spec{Name: "guarded", Account: "210987654321", ExternalID: "right-secret"})
	register := func(edit func(*service.Registration)) error {
		reg := registrationOf("guarded", guarded)
		edit(&reg)
		return errOf(f.Register(t.Context(), f.admin, reg))
	}

	requireRefusal(t, rack.CodeConflict, register(func(r *service.Registration) { r.Name = "live" }))
	twin := register(func(r *service.Registration) { *r = registrationOf("twin", f.cluster) })
	require.Contains(t, requireRefusal(t, rack.CodeConflict, twin).Detail, `rack "live"`)
	missing := requireRefusal(t, rack.CodeInvalid, register(func(r *service.Registration) { r.Cluster = "absent" }))
	require.Equal(t, "cluster", missing.Problems[0].Param)
	denied := requireRefusal(t, rack.CodeInvalid, register(func(r *service.Registration) { r.ExternalID = "wrong-secret" }))
	require.Equal(t, "role_arn", denied.Problems[0].Param)

	fix := guarded.Inject(sandbox.Fault{Kind: sandbox.ServerError})
	requireRefusal(t, rack.CodeCloudError, register(func(*service.Registration) {}))
	fix()
	require.NoError(t, register(func(*service.Registration) {}))

	entries := f.audit(rack.AuditFilter{Action: rack.ActionRackRegister, Outcome: rack.AuditRefused})
	require.Len(t, entries, 5)
	for _, entry := range f.audit(rack.AuditFilter{}) {
		require.NotContains(t, entry.Detail, "-secret")
	}
}

func TestANewRoleMustLeadToTheSameCluster(t *testing.T) {
	f := newCloudFixture(t, sandbox.Spec{Account: "111111111111"})
	namesake := sandboxtest.Cluster(t, f.sandbox, sandbox.Spec{Name: "live", Account: "222222222222"})
	refusal := requireRefusal(t, rack.CodeInvalid, errOf(f.UpdateRack(t.Context(), f.admin, "live", service.RackUpdate{RoleARN: new(namesake.Access().RoleARN)})))
	require.Contains(t, refusal.Detail, "not this rack's cluster")

	const rotated = "arn:aws:iam::111111111111:role/rotated"
	f.sandbox.AddRole(rotated, "new-secret")
	require.NoError(t, errOf(f.UpdateRack(t.Context(), f.admin, "live", service.RackUpdate{RoleARN: new(rotated), ExternalID: new("new-secret")})))
	require.Equal(t, []string{rotated, "new-secret"}, []string{f.live().RoleARN, f.live().ExternalID})
	require.NotContains(t, f.audit(rack.AuditFilter{})[0].Detail, "new-secret")
}

func TestPlanningFirstRefusesBlockersAndReplaysWithoutTheCloud(t *testing.T) {
	f := newCloudFixture(t, sandbox.Spec{Capacity: "mixed", Desired: 4})
	ch := setting("max_on_demand_count", "2")
	preview, err := f.Plan(t.Context(), f.admin, "live", ch)
	require.NoError(t, err)
	require.NotEmpty(t, preview.Blockers)

	ch.PlanFirst, ch.IdempotencyKey = true, "once"
	require.Equal(t, preview.Blockers, requireRefusal(t, rack.CodeBlocked, errOf(f.Change(t.Context(), f.admin, "live", ch))).Blockers)
	require.EqualValues(t, 1, f.live().Revision)

	ch.Params["max_on_demand_count"] = "8"
	first, err := f.Change(t.Context(), f.admin, "live", ch)
	require.NoError(t, err)
	f.sandbox.ResetLog()
	again, err := f.Change(t.Context(), f.admin, "live", ch)
	require.NoError(t, err)
	require.Equal(t, first.ID, again.ID)
	require.Empty(t, f.sandbox.Calls())
}

func TestReconcileTakesItsRisksFromTheClusterAndClearsAttention(t *testing.T) {
	f := newCloudFixture(t, sandbox.Spec{Karpenter: true})
	stuck, err := f.Change(t.Context(), f.admin, "live", setting("node_disk", "80"))
	require.NoError(t, err)
	f.end(stuck.ID, rack.StatusNeedsAttention)

	reconcile := service.Change{Request: rack.Request{Kind: rack.KindReconcile}}
	refusal := requireRefusal(t, rack.CodeConfirmationRequired, errOf(f.Change(t.Context(), f.admin, "live", reconcile)))
	reconcile.Confirm = true
	a, err := f.Change(t.Context(), f.admin, "live", reconcile)
	require.NoError(t, err)
	require.Equal(t, refusal.Risks, a.Risks)
	require.Equal(t, a.ID, f.audit(rack.AuditFilter{})[0].Target)

	f.end(a.ID, rack.StatusSucceeded)
	require.Equal(t, rack.RackRunning, f.live().Status)
}

func TestDriftChecksAreRecorded(t *testing.T) {
	f := newCloudFixture(t, sandbox.Spec{Karpenter: true})
	check := func() *rack.DriftCheck {
		require.NoError(t, f.CheckDrift(t.Context(), f.adoption.Rack.ID))
		return f.live().LastCheck
	}
	a, err := f.Change(t.Context(), f.admin, "live", setting(perZone, "2"))
	require.NoError(t, err)
	require.NoError(t, errOf(f.Drift(t.Context(), f.admin, "live")))
	require.Equal(t, f.adoption.Rack.LastCheck, check(), "an apply's unfinished work is not recorded as drift")

	f.end(a.ID, rack.StatusSucceeded)
	require.Equal(t, 3, check().Differences)

	f.cluster.Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	require.Contains(t, check().Error, "cannot read cluster")
	requireRefusal(t, rack.CodeCloudError, errOf(f.Drift(t.Context(), f.admin, "live")))
	require.NoError(t, f.CheckDrift(t.Context(), -1), "a deleted rack is skipped")
}

func TestKarpenterViews(t *testing.T) {
	for name, on := range map[string]bool{"on": true, "off": false} {
		t.Run(name, func(t *testing.T) {
			f := newCloudFixture(t, sandbox.Spec{Karpenter: on})
			objects, err := f.Manifests(t.Context(), f.admin, "live")
			require.NoError(t, err)
			require.Equal(t, on, len(objects) > 0)
			advice, err := f.Advice(t.Context(), f.admin, "live")
			require.NoError(t, err)
			require.Equal(t, on, len(advice) > 0)
			week, err := f.Disruption(t.Context(), f.admin, "live", service.DisruptionQuery{})
			require.NoError(t, err)
			require.Equal(t, on, len(week.Pools) > 0)
			placement, err := f.Placement(t.Context(), f.admin, "live",
				`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},"spec":{"containers":[{"name":"web"}]}}`)
			require.NoError(t, err)
			require.Equal(t, on, len(placement.Pools) > 0)
			if !on {
				require.Len(t, placement.Warnings, 1)
				require.Equal(t, "karpenter_off", placement.Warnings[0].Code)
			}
		})
	}
}

func TestADisruptionWeekStartsInTheUsersZone(t *testing.T) {
	f := newFixture(t)
	week := func(q service.DisruptionQuery) (foresight.Calendar, error) {
		q.Nodes = new(20)
		return f.Disruption(t.Context(), f.admin, "prod", q)
	}
	calendar, err := week(service.DisruptionQuery{TimeZone: "Europe/Berlin", From: "2026-03-23"})
	require.NoError(t, err)
	require.Equal(t, "2026-03-23T00:00:00+01:00", calendar.From.Format(time.RFC3339))
	require.Equal(t, 20, calendar.Pools[0].Nodes)

	for _, c := range []struct{ zone, from, want string }{
		{"america/new york", "2027-01-04", "2027-01-04T00:00:00-05:00 2027-01-11T00:00:00-05:00"},
		{"utc", "2027-01-04", "2027-01-04T00:00:00Z 2027-01-11T00:00:00Z"},
		// These clocks skip midnight.
		{"America/Santiago", "2027-09-05", "2027-09-05T01:00:00-03:00 2027-09-12T00:00:00-03:00"},
		{"America/Havana", "2027-03-07", "2027-03-07T00:00:00-05:00 2027-03-14T01:00:00-04:00"},
		{"Asia/Beirut", "2027-03-28", "2027-03-28T01:00:00+03:00 2027-04-04T00:00:00+03:00"},
	} {
		calendar, err := week(service.DisruptionQuery{TimeZone: c.zone, From: c.from})
		require.NoError(t, err)
		require.Equal(t, c.want, calendar.From.Format(time.RFC3339)+" "+calendar.Until.Format(time.RFC3339))
	}
	for _, bad := range []service.DisruptionQuery{{TimeZone: "Local"}, {TimeZone: "Berlin"}, {TimeZone: "\x00"}, {From: "monday"}} {
		requireRefusal(t, rack.CodeBadRequest, errOf(week(bad)))
	}
}
