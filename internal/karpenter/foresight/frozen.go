package foresight

import (
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/rack"
)

// Frozen finds the pools among objects that a budget of 0 freezes at a time, with the reasons for which it
// stops disruption. A budget with no schedule that only turns consolidation off is a setting and not a freeze.
func Frozen(objects []rack.Object, at time.Time) map[string][]string {
	frozen := map[string][]string{}
	for _, p := range readPools(objects) {
		for _, b := range p.Disruption.Budgets {
			allowed, _ := allowance(b, 100)
			active, _ := b.IsActive(instant{at: at})
			if allowed > 0 || !active || b.Schedule == nil && !covers(b, karpv1.DisruptionReasonDrifted) {
				continue
			}
			for _, reason := range reasons {
				if covers(b, reason) && !slices.Contains(frozen[p.name], string(reason)) {
					frozen[p.name] = append(frozen[p.name], string(reason))
				}
			}
		}
	}
	return frozen
}
