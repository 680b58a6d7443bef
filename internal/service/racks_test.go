package service_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestFindingRacksByNameAndValue(t *testing.T) {
	f := newFixture(t)
	storetest.AddRack(t, f.store, "arm", rack.Values{"node_type": "m7g.large", "node_disk": "50"})
	storetest.AddRack(t, f.store, "staging-1", rack.Values{"node_disk": "20"})
	storetest.AddRack(t, f.store, "staging-2", rack.Values{perZone: "2", "karpenter_instance_families": "m5,c5", "node_type": "t3.large,m5.large"})

	for name, c := range map[string]struct {
		filter service.RackFilter
		want   []string
	}{
		"all":                  {service.RackFilter{}, []string{"arm", "prod", "staging-1", "staging-2"}},
		"search":               {service.RackFilter{Search: " AGING"}, []string{"staging-1", "staging-2"}},
		"search is plain text": {service.RackFilter{Search: "%"}, nil},
		"a value as typed":     {service.RackFilter{Param: "NODE_DISK", Value: new(" 50 ")}, []string{"arm"}},
		"the default's value":  {service.RackFilter{Param: "node_disk", Value: new("20")}, []string{"prod", "staging-1", "staging-2"}},
		"a derived default":    {service.RackFilter{Param: "karpenter_arch", Value: new("arm64")}, []string{"arm"}},
		"a newer parameter":    {service.RackFilter{Param: perZone, Value: new("2")}, []string{"staging-2"}},
		"an equal duration":    {service.RackFilter{Search: "prod", Param: timeout, Value: new("120m")}, []string{"prod"}},
		"another duration":     {service.RackFilter{Param: "karpenter_node_expiry", Value: new("Never")}, nil},
		"a list in any order":  {service.RackFilter{Param: "karpenter_instance_families", Value: new("c5,m5")}, []string{"staging-2"}},
		"another first type":   {service.RackFilter{Param: "node_type", Value: new("m5.large,t3.large")}, nil},
		"unset":                {service.RackFilter{Param: "node_disk", Default: true}, []string{"prod", "staging-2"}},
	} {
		var got []string
		for _, r := range allPages(t, func(p service.Paging) (service.Page[rack.Rack], error) {
			return f.Racks(t.Context(), f.admin, c.filter, p)
		}) {
			got = append(got, r.Name)
		}
		require.Equal(t, c.want, got, name)
	}
	requireRefusal(t, rack.CodeInvalid, errOf(f.Racks(t.Context(), f.admin, service.RackFilter{Param: "node_disk", Value: new("big")}, service.Paging{})))
}

func TestABusyRackKeepsItsRoleAndCannotBeDeleted(t *testing.T) {
	f := newFixture(t)
	a := f.set(perZone, "2")
	update := func(u service.RackUpdate) error { return errOf(f.UpdateRack(t.Context(), f.admin, "prod", u)) }
	requireRefusal(t, rack.CodeConflict, update(service.RackUpdate{RoleARN: new("arn:aws:iam::123456789012:role/rackd")}))
	requireRefusal(t, rack.CodeConflict, f.DeleteRack(t.Context(), f.admin, "prod", ""))
	requireRefusal(t, rack.CodeInvalid, update(service.RackUpdate{MaxNodeIncrease: new(-1)}))

	require.NoError(t, update(service.RackUpdate{MaxNodeIncrease: new(2)}))
	require.Equal(t, "max_node_increase 50 to 2", f.audit(rack.AuditFilter{})[0].Detail)
	requireRefusal(t, rack.CodeConfirmationRequired, errOf(f.try(setting(perZone, "3"))))

	f.end(a.ID, rack.StatusSucceeded)
	require.NoError(t, f.DeleteRack(t.Context(), f.admin, "prod", ""))
	requireRefusal(t, rack.CodeNotFound, errOf(f.Rack(t.Context(), f.admin, "prod")))
	requireRefusal(t, rack.CodeConflict, errOf(f.Cancel(t.Context(), f.admin, a.ID)))
}

func TestEveryProblemOfARegistrationIsListed(t *testing.T) {
	f := newFixture(t)
	const secret = "hush hush"
	refusal := requireRefusal(t, rack.CodeInvalid, errOf(f.Register(t.Context(), f.admin, service.Registration{
		Name: "My Rack", Region: "us-east-2a", Version: "latest", Cluster: "arn:aws:eks", RoleARN: secret, ExternalID: secret,
	})))
	require.Len(t, refusal.Problems, 6)
	require.NotContains(t, refusal.Detail, secret)
}
