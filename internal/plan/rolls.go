package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// reportRolls warns of the pools whose nodes Karpenter will replace, and returns their names. A pool
// and its class share a name.
func (p *planner) reportRolls(writes []objectWrite, is []rack.Object) []string {
	var rolled, replaced []string
	for _, pool := range is {
		if pool.Kind != rack.KindNodePool {
			continue
		}
		var causes []string
		var rolling, narrowing []objectWrite
		// What is not written stays as it is, hand edits and all.
		if live := find(p.cluster.Objects, pool.Kind, pool.Name); live != nil {
			pool = *live
		}
		for _, write := range writes {
			if write.want.Name != pool.Name || write.want.Kind == rack.KindNodeOverlay || write.live == nil {
				continue
			}
			if write.want.Kind == rack.KindNodePool {
				pool = write.want
			}
			for _, field := range write.diff {
				if field.Rolls {
					rolling = append(rolling, write)
					causes = append(causes, fmt.Sprintf("%s %s", write.want.Kind, field.Path))
				} else if strings.Contains(field.Path, "requirements") {
					narrowing = append(narrowing, write)
				}
			}
		}
		var nodes, excluded []string
		for _, node := range p.cluster.Nodes {
			if node.Pool() == pool.Name {
				nodes = append(nodes, node.Name)
				if len(narrowing) > 0 && karpenter.Drifts(pool, node) {
					excluded = append(excluded, node.Name)
				}
			}
		}

		var message string
		switch {
		case len(causes) > 0:
			replaced = append(replaced, nodes...)
			message = fmt.Sprintf("Karpenter will replace every node of pool %s (%s now) for the change to %s", pool.Name, wording.Count(len(nodes), "node"), wording.Some(causes))
		case len(excluded) > 0:
			rolling = narrowing
			replaced = append(replaced, excluded...)
			message = fmt.Sprintf("Karpenter will replace %s of pool %s that the new requirements exclude", wording.Count(len(excluded), "node"), pool.Name)
		default:
			continue
		}
		rolled = append(rolled, pool.Name)
		for _, write := range rolling {
			// No value changes, so nothing else has warned the user that nodes will go.
			if risk := editOverwrite(*write.live, message); write.restated && p.Request.OverwriteDrift && !slices.Contains(p.plan.Risks, risk) {
				p.plan.Risks = append(p.plan.Risks, risk)
			}
		}
		p.warn(rack.Finding{Code: "rolls_nodes", Resource: pool.ID(), Message: message + "; pace: " + karpenter.Pace(pool)})
	}
	p.plan.NodesReplaced += len(replaced)
	p.rolledPools = rolled
	p.checkRollOutages(replaced)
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
	p.add(stagePools, &steps.ApplyObject{Object: paced, Previous: write.live.Restorable(), NoWait: true}, rack.Step{
		Target: paced.ID(), Summary: "update the disruption settings of " + paced.ID() + " before its nodes roll", Diff: diff,
	})
	return objectWrite{want: write.want, live: &paced, diff: karpenter.Diff(paced, write.want)}
}
