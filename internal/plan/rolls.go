package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// judgeRolls warns of the pools whose nodes Karpenter will replace, and returns their names. A pool
// and its class share a name.
func (p *planner) judgeRolls(writes []objectWrite, is []rack.Object) []string {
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
		var nodes, misfits []string
		for _, node := range p.cluster.Nodes {
			if node.Pool() == pool.Name {
				nodes = append(nodes, node.Name)
				if len(narrowing) > 0 && karpenter.Drifts(pool, node) {
					misfits = append(misfits, node.Name)
				}
			}
		}

		var message string
		switch {
		case len(causes) > 0:
			replaced = append(replaced, nodes...)
			message = fmt.Sprintf("Karpenter will replace every node of pool %s (%s now) for the change to %s", pool.Name, wording.Count(len(nodes), "node"), wording.Some(causes))
		case len(misfits) > 0:
			rolling = narrowing
			replaced = append(replaced, misfits...)
			message = fmt.Sprintf("Karpenter will replace %s of pool %s that the new requirements exclude", wording.Count(len(misfits), "node"), pool.Name)
		default:
			continue
		}
		rolled = append(rolled, pool.Name)
		for _, write := range rolling {
			// No value changes, so nothing else has told the user that nodes will go.
			if risk := editOverwrite(*write.live, message); write.restated && p.Request.OverwriteDrift && !slices.Contains(p.plan.Risks, risk) {
				p.plan.Risks = append(p.plan.Risks, risk)
			}
		}
		p.warn(rack.Finding{Code: "rolls_nodes", Resource: pool.ID(), Message: message + "; pace: " + karpenter.Pace(pool)})
	}
	p.plan.NodesReplaced += len(replaced)
	p.checkRollOutages(replaced)
	return rolled
}

// warnOfRepricing names the pools whose nodes Karpenter may consolidate away once the plan has changed
// the prices that it goes by. That is not drift, and how many it takes cannot be known.
func (p *planner) warnOfRepricing() {
	var overlays []rack.Object
	for _, step := range p.steps {
		switch spec := step.spec.(type) {
		case *steps.EditDeployment:
			if spec.Gate != nil { // it brings other people's overlays into force too
				overlays = append(overlays, p.cluster.Objects...)
			}
		case *steps.DeleteObject:
			overlays = append(overlays, spec.Object)
		case *steps.ApplyObject:
			if slices.ContainsFunc(step.Diff, func(field rack.FieldDiff) bool { return !strings.HasPrefix(field.Path, "spec.capacity") }) {
				overlays = append(overlays, spec.Object, *cmp.Or(spec.Previous, &spec.Object))
			}
		}
	}
	overlays = slices.DeleteFunc(overlays, func(object rack.Object) bool { return !isOverlay(object) })
	if len(overlays) == 0 {
		return
	}
	for _, name := range foresight.Repriced(p.objectsAfter(), overlays) {
		nodes := len(slices.DeleteFunc(slices.Clone(p.cluster.Nodes), func(node k8s.Node) bool { return node.Pool() != name }))
		if nodes > 0 {
			p.warn(rack.Finding{
				Code: "reprices_nodes", Resource: rack.Object{Kind: rack.KindNodePool, Name: name}.ID(),
				Message: fmt.Sprintf("the overlays change the prices that Karpenter goes by, so it may at once replace any node of pool %s (%s now) "+
					"with one that looks cheaper; the plan's count of replaced nodes leaves those out", name, wording.Count(nodes, "node")),
				Remedy: "to hold that back, give the pool a disruption budget for reason Underutilized",
			})
		}
	}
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
