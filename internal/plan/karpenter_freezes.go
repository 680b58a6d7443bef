package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// warnOfKarpenterFreezes says where the plan goes against a budget that lets Karpenter disrupt no node at its start.
func (p *planner) warnOfKarpenterFreezes() {
	start := cmp.Or(p.StartsAt, p.cluster.Time)
	frozen := foresight.Frozen(p.cluster.Objects, start)
	if len(frozen) == 0 {
		return
	}
	pools := slices.Sorted(maps.Keys(frozen))
	if p.drainsNodes() {
		p.warn(rack.Finding{
			Code: "drains_in_karpenter_freeze",
			Message: fmt.Sprintf("a disruption budget freezes pool %s when this starts, but it holds back only Karpenter: this change drains nodes all the same",
				wording.Some(pools)),
			Remedy: "schedule the change for later; to stop rackd itself at such times, add a freeze with rackctl freezes create",
		})
	}
	written := map[string]rack.Object{}
	for _, write := range ofKind[steps.ApplyObject](p.steps) {
		if write.Object.Kind == rack.KindNodePool {
			written[write.Object.Name] = write.Object
		}
	}
	after := foresight.Frozen(slices.Collect(maps.Values(written)), start)
	for _, name := range pools {
		pool, rewritten := written[name]
		if rewritten && slices.ContainsFunc(frozen[name], func(reason string) bool { return !slices.Contains(after[name], reason) }) {
			p.warn(rack.Finding{
				Code: "lifts_karpenter_freeze", Resource: pool.ID(),
				Message: fmt.Sprintf("this change lifts the disruption budget that freezes pool %s when this starts, so Karpenter may start to disrupt its nodes at once", name),
			})
		}
	}
}

func (p *planner) drainsNodes() bool {
	return len(p.drained)+len(p.drainedPools)+len(p.trim.Chosen) > 0 || slices.ContainsFunc(p.steps, isKind[steps.RollGroup])
}
