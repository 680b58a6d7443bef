package foresight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rackd/rackd/internal/wording"
)

// smallestNode is a lower bound on the size of a node, whichever types the region has.
var smallestNode = map[corev1.ResourceName]amount{
	corev1.ResourceCPU: 1000, corev1.ResourceMemory: 1000 * 512 << 20, corev1.ResourceEphemeralStorage: 1000 << 30,
	corev1.ResourcePods: 1000, "nodes": 1000,
}

func nodeResources() []string {
	names := []string{"nodes", string(awsv1.ResourcePrivateIPv4Address)}
	for name := range awsv1.WellKnownResources {
		names = append(names, string(name))
	}
	return sortedSet(names)
}

// resourceHint reports whether a name is surely not that of a resource, with a remark that may be empty.
func resourceHint(name corev1.ResourceName) (remark string, wrong bool) {
	known, text := nodeResources(), string(name)
	switch domain, _, qualified := strings.Cut(text, "/"); {
	case slices.Contains(known, text), strings.HasPrefix(text, corev1.ResourceHugePagesPrefix):
		return "", false
	case strings.EqualFold(strings.TrimSuffix(text, "s"), "gpu"):
		return ` (did you mean "nvidia.com/gpu"?)`, true
	case !qualified:
		return wording.DidYouMean(text, known), true
	default:
		// A device plugin may add any name, so only one that is a letter or two off a known one is suspect.
		remark = wording.DidYouMean(text, slices.DeleteFunc(known, func(k string) bool {
			return len(k) > len(text)+1 || len(k) < len(text)-1 || !strings.EqualFold(k[:min(3, len(k))], domain[:min(3, len(domain))])
		}))
		return remark, remark != ""
	}
}

func (f *fleet) limitFindings(p *pool) (findings []finding) {
	for _, name := range slices.Sorted(maps.Keys(p.Limits)) {
		limit := p.Limits[name]
		if remark, wrong := resourceHint(name); wrong {
			findings = append(findings, newFinding("limit_unknown_resource", p.id(), "Pool %s limits %s%s, which no node has, so that limit holds nothing back.", p.name, name, remark).
				about(string(name)).withFix("Correct the name.", nil))
			continue
		}
		floor := smallestNode[name]
		if f.types != nil {
			if s := f.supplyOf(p); !s.selected.empty() {
				capacity := s.amounts(s.capacity, name)
				least := capacity[slices.Collect(s.selected.types.all())[0]]
				for i := range s.selected.types.all() {
					least = min(least, capacity[i])
				}
				floor = max(floor, least)
			}
		}
		if amountOf(limit) < floor {
			findings = append(findings, f.limitTooLow(p, name, limit, floor).about(string(name)))
		}
	}
	return findings
}

func (f *fleet) limitTooLow(p *pool, name corev1.ResourceName, limit resource.Quantity, floor amount) finding {
	const code = "limit_too_low"
	if smallestNode[name] > 1<<30 && limit.Sign() > 0 && limit.Value() < 1<<20 {
		meant := fmt.Sprintf("%dGi", limit.Value())
		return newFinding(code, p.id(), "Pool %s's %s limit has no unit of size: that is %s bytes, so no node fits.", p.name, name, describeAmount("", amountOf(limit))).
			withFix("Add a unit, as in "+meant+".", f.override(p, limitsPath+"."+string(name), meant))
	}
	return newFinding(code, p.id(), "Pool %s's %s limit is %s and its smallest node has at least %s, so no node fits.", p.name, name, &limit, describeAmount(name, floor)).
		withFix("Raise the limit, unless you mean to stop the pool from growing.", nil)
}
