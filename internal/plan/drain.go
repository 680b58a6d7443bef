package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

func (p *planner) drainOf(groups, pools []string) steps.Drain {
	return steps.Drain{
		Groups: groups, Pools: pools, Percent: params.MaxUnavailablePercent.Of(p.After.Values),
		LoadBalancers: p.cluster.LoadBalancers != rack.Absent,
	}
}

// undoDrainOf is the drain that a rollback needs for a new group or pool.
func (p *planner) undoDrainOf(groups, pools []string) steps.Drain {
	drain := p.drainOf(groups, pools)
	drain.AlreadyPending = p.alreadyPending()
	return drain
}

// alreadyPending lists the workloads that have pods with no node.
func (p *planner) alreadyPending() []steps.Moving {
	var workloads []steps.Moving
	counts := map[steps.Moving]*steps.Moving{}
	for _, pod := range p.cluster.Pods {
		if !pod.Evictable() || pod.Deleting || pod.Owner == (k8s.Owner{}) {
			continue
		}
		key := steps.Moving{Namespace: pod.Namespace, Owner: pod.Owner}
		if counts[key] == nil {
			counts[key] = new(key)
		}
		if pod.Ready {
			counts[key].Ready++
		} else if pod.Node == "" {
			if counts[key].Unscheduled++; counts[key].Unscheduled == 1 {
				workloads = append(workloads, key)
			}
		}
	}
	for i, key := range workloads {
		workloads[i] = *counts[key]
	}
	return workloads
}

// drain is the emptying of all that the plan removes.
func (p *planner) drain() steps.Drain { return p.drainOf(p.drained, p.drainedPools) }

// planDrain empties the retiring groups and pools in one step, so that no two waves run at once and
// no pod moves to a node that is to go.
func (p *planner) planDrain() {
	p.planUncordon()
	defer p.planSuccessors()
	var targets, what []string
	when := stageDrainGroups
	if len(p.drained) > 0 {
		targets, what = slices.Clone(p.drained), []string{wording.Count(len(p.drained), "node group")}
	}
	for _, pool := range p.drainedPools {
		when, targets, what = stageDrainPools, append(targets, rack.Object{Kind: rack.KindNodePool, Name: pool}.ID()), append(what, "pool "+pool)
	}
	if p.cluster.LoadBalancers == rack.Unreadable && len(targets)+len(p.trim.Chosen) > 0 {
		p.warn(rack.Finding{
			Code:    "load_balancers_unknown",
			Message: "rackd may not list Services, so it assumes that load balancers send traffic to the drained nodes, and gives them up to a minute to stop",
			Remedy:  "let rackd's ClusterRole list services",
		})
	}
	if len(targets) == 0 {
		return
	}
	p.planCaps()
	drain := p.drain()
	drain.AlreadyPending = p.alreadyPending()
	waves := drain.Waves(p.cluster.Nodes)
	nodes := len(slices.Concat(waves...))
	p.plan.Waves += len(waves)
	summary := fmt.Sprintf("cordon and drain %s of %s in %s", wording.Count(nodes, "node"), strings.Join(what, " and "), wording.Count(len(waves), "wave"))
	if nodes == 0 {
		summary = "make sure that no node is left in " + strings.Join(what, " and ")
	}
	p.add(when, &steps.DrainNodes{Drain: drain}, rack.Step{
		Target: strings.Join(targets, ","), Progress: &rack.Progress{Want: nodes, Unit: rack.NodesDrained},
		Summary: summary,
	})
}

// planCaps keeps an autoscaler from growing the groups that are being drained.
func (p *planner) planCaps() {
	if !p.autoscales(p.After.Values) {
		return
	}
	for _, group := range p.liveGroups() {
		limit := group.Cap(group.Nodes)
		if !slices.Contains(p.drained, group.Name) || unusable(group) || group.Status == rack.GroupDeleting || limit == group.Sizes.Max {
			continue
		}
		p.add(stageCapGroups, &steps.CapGroup{}, rack.Step{
			Target:  group.Name,
			Summary: "cap node group " + group.Name + " at its running size, so that the autoscaler adds no node to it",
			Diff:    nodegroup.UpdateDiff(group.NodeGroup, rack.GroupUpdate{Max: &limit}),
		})
	}
}

// planUncordon takes rackd's marks off the nodes that stay. Only a reconcile does that.
func (p *planner) planUncordon() {
	if !p.reconciling() {
		return
	}
	var freed steps.FreeNodes
	var owners []string
	drain := p.drain()
	for _, node := range p.cluster.Nodes {
		if node.Marked() && !drain.Holds(node) {
			freed.Marked, owners = append(freed.Marked, node.Name), append(owners, node.Group()+node.Pool())
			p.differ("node/"+node.Name, "draining", false, true)
		}
	}
	if slices.Sort(owners); len(owners) > 0 {
		p.add(stageUncordon, &freed, rack.Step{
			Target: strings.Join(slices.Compact(owners), ","), Reversibility: rack.Sticky,
			Summary: "uncordon and untaint " + wording.Some(freed.Marked),
		})
	}
}
