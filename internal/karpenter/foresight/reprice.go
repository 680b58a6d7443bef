package foresight

import (
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/rack"
)

// Repriced lists the pools whose nodes Karpenter may replace with cheaper ones when those overlays
// come or go: the pools that consolidate nodes in use, and in which one of them sets a price.
func Repriced(objects, overlays []rack.Object) (names []string) {
	decoded := readOverlays(overlays)
	for _, p := range readPools(objects) {
		consolidates := p.Replicas == nil && p.Disruption.ConsolidateAfter.Duration != nil &&
			p.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
		if consolidates && slices.ContainsFunc(decoded, func(o *overlay) bool { return o.priceChange() != "" && o.accepts(p) }) {
			names = append(names, p.name)
		}
	}
	return names
}
