package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// judgeRolls warns of the pools whose nodes Karpenter will replace, and returns their names. A pool
// and its class share a name.
func (p *planner) judgeRolls(writes []objectWrite, is []rack.Object) []string {
	var rolled []string
	for _, pool := range is {
		if pool.Kind != rack.KindNodePool {
			continue
		}
		var causes []string
		narrowed := false
		for _, write := range writes {
			if write.want.Name != pool.Name || write.want.Kind == rack.KindNodeOverlay || write.live == nil {
				continue
			}
			for _, field := range write.diff {
				if field.Rolls {
					causes = append(causes, fmt.Sprintf("%s %s", write.want.Kind, field.Path))
				}
				narrowed = narrowed || strings.Contains(field.Path, "requirements")
			}
		}
		nodes, misfits := 0, 0
		for _, node := range p.cluster.Nodes {
			if node.Pool() == pool.Name {
				nodes++
				if narrowed && karpenter.Drifts(pool, node) {
					misfits++
				}
			}
		}

		var message string
		switch {
		case len(causes) > 0:
			p.plan.NodesReplaced += nodes
			message = fmt.Sprintf("Karpenter will replace every node of pool %s (%s now) for the change to %s", pool.Name, rack.Count(nodes, "node"), some(causes))
		case misfits > 0:
			p.plan.NodesReplaced += misfits
			message = fmt.Sprintf("Karpenter will replace %s of pool %s that the new requirements exclude", rack.Count(misfits, "node"), pool.Name)
		default:
			continue
		}
		rolled = append(rolled, pool.Name)
		written := slices.ContainsFunc(writes, func(write objectWrite) bool { return write.want.ID() == pool.ID() })
		if live := find(p.cluster.Objects, pool.Kind, pool.Name); live != nil && !written {
			pool = *live // whose budgets may have been edited by hand
		}
		p.warn(rack.Finding{Code: "rolls_nodes", Resource: pool.ID(), Message: message + "; pace: " + karpenter.Pace(pool)})
	}
	return rolled
}

// paceFirst gives a pool its new disruption settings ahead of its class, and returns what is left to
// write. Otherwise the roll that the class starts would begin under the old budgets.
func (p *planner) paceFirst(write objectWrite) objectWrite {
	if write.live == nil {
		return write
	}
	paced := write.want
	paced.Spec = maps.Clone(write.live.Spec)
	paced.Spec["disruption"] = write.want.Spec["disruption"]
	diff := karpenter.Diff(*write.live, paced)
	if len(diff) == 0 {
		return write
	}
	p.add(stagePools, rack.Step{
		Kind: rack.StepApplyObject, Target: paced.ID(), Summary: "update the disruption settings of " + paced.ID() + " before its nodes roll",
		Diff: diff, Object: &rack.ObjectChange{Object: paced, Previous: write.live.Restorable(), NoWait: true},
	})
	return objectWrite{write.want, &paced, karpenter.Diff(paced, write.want)}
}
