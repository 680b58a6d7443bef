package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func TestALargeRiseInCostWarnsAndThePolicyMakesItARisk(t *testing.T) {
	w := karpenterWorld(t)
	costly := []string{"node_type=m5.24xlarge", perZone + "=6"}
	planned := w.set(costly...)
	require.Contains(t, message(t, planned.Warnings, "large_cost_increase"), "adds about $60,503")
	require.Empty(t, planned.Risks)
	require.NotContains(t, codes(w.set(perZone+"=6").Warnings), "large_cost_increase")

	w.rack.Policy.MaxMonthlyIncrease = new(100.0)
	require.Equal(t, []string{"cost_increase"}, riskCodes(w.set(costly...).Risks))
	require.Empty(t, w.set(perZone+"=3").Risks, "six small nodes cost less than the limit")
	require.Equal(t, []string{"cost_increase"}, riskCodes(w.set(perZone+"=4").Risks))
}

func TestAnAgreedPlanOutlivesLiveFiguresButNotValues(t *testing.T) {
	w := classicWorld(t)
	w.rack.Policy = rack.Policy{MaxMonthlyIncrease: new(100.0), ConfirmReplacement: true}
	request := setting("node_type=m5.4xlarge")
	agreed := w.plan(request).Effects
	require.Equal(t, []string{"cost_increase", "replaces_nodes", "replaces_nodes", "replaces_nodes"}, riskCodes(agreed.Risks))

	w.run(0, 4) // the autoscaler has added nodes
	now := w.plan(request).Effects
	require.Greater(t, *now.Cost.Monthly, *agreed.Cost.Monthly)
	require.Empty(t, plan.Outgrown(request, agreed, now))

	w.rack.Values = pairs("node_capacity_type=mixed", "min_on_demand_count=4")
	require.Contains(t, plan.Outgrown(request, agreed, w.plan(request).Effects), "its risks have grown: it now adds about")
	w.rack.Values = pairs("node_type=t3.large")
	require.Equal(t, "node_type changed after it was proposed", plan.Outgrown(request, agreed, w.plan(request).Effects))
}

func TestThePolicyAsksAboutEveryReplacement(t *testing.T) {
	w := karpenterWorld(t)
	w.addPoolNodes("workload", 3)
	for _, change := range []string{"node_disk=50", "karpenter_node_labels=team=web"} {
		w.rack.Policy.ConfirmReplacement = false
		require.Empty(t, w.set(change).Risks, change)
		w.rack.Policy.ConfirmReplacement = true
		require.Equal(t, []string{"replaces_nodes"}, slices.Compact(riskCodes(w.set(change).Risks)), change)
	}
	require.Empty(t, w.set(perZone+"=2").Risks)
}

func TestAPlanWarnsOfAKarpenterFreezeInForce(t *testing.T) {
	config := func(schedule string) string {
		return `karpenter_config={"nodePool":{"disruption":{"budgets":[{"nodes":"5%"},{"nodes":"0","schedule":"` + schedule + `","duration":"240h"}]}}}`
	}
	const drains, lifts = "drains_in_karpenter_freeze", "lifts_karpenter_freeze"
	w := karpenterWorld(t, config("0 0 1 3 *"))
	warned := func(change string) []string {
		return slices.DeleteFunc(codes(w.set(change).Warnings), func(code string) bool { return code != drains && code != lifts })
	}
	require.Equal(t, []string{drains}, warned("node_disk=50"))
	require.Equal(t, []string{lifts}, warned(config("0 0 24 12 *")))
	require.Empty(t, warned(config("0 0 28 2 *")), "the other schedule is in force too")
	require.Empty(t, warned(perZone+"=2"))

	w.cluster.Time = w.cluster.Time.AddDate(0, 1, 0)
	require.Empty(t, warned("node_disk=50"))
	require.Empty(t, warned(config("0 0 24 12 *")))
}

func TestOverwritingAnEditThatWasNotShownOutgrowsAProposal(t *testing.T) {
	t.Parallel()
	overwriting := rack.Effects{Warnings: []rack.Finding{{Code: "overwrites_drift", Message: "the pool's limit is 9"}}}
	require.Contains(t, plan.Outgrown(rack.Request{}, rack.Effects{}, overwriting), "the pool's limit is 9")
	require.Empty(t, plan.Outgrown(rack.Request{}, overwriting, overwriting))
}
