package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// countNodes completes the plan's counts of nodes. Every node that an apply starts is there before
// the first one goes. What Karpenter or an autoscaler will start is not counted.
func (p *planner) countNodes() {
	now := len(p.cluster.Nodes)
	for _, group := range p.liveGroups() {
		now += group.Running() - group.Nodes
	}
	if check := p.Rack.LastCheck; check != nil && !p.scope.Groups && !p.scope.Karpenter {
		now = check.Nodes
	}
	p.plan.NodesPeak = max(p.plan.NodesPeak, now+p.started)
	for _, node := range p.cluster.Nodes {
		if slices.Contains(p.drainedPools, node.Pool()) {
			p.plan.NodesRemoved++
		}
	}
}

func (p *planner) estimateCost() {
	if !p.Preview {
		return
	}
	maps.DeleteFunc(p.nodeDelta, func(_ string, nodes int) bool { return nodes == 0 })
	cost := foresight.Cost(p.nodeDelta)
	cost.LeftOut = slices.Concat(p.disksLeftOut(), p.spotLeftOut(), p.karpenterLeftOut(), p.autoscalerLeftOut())
	if p.Request.Kind == rack.KindRoll && p.started > 0 {
		cost.LeftOut = append(cost.LeftOut, "the extra nodes that EKS runs during the roll")
	}
	p.plan.Cost = &cost
}

func (p *planner) disksLeftOut() []string {
	resized, gib := false, 0
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		gib += made.Group.DiskSize() * made.Group.Sizes.Desired
		if old := p.group(made.Replaces); old.Name != "" {
			gib -= old.DiskSize() * old.Running()
			resized = resized || old.DiskSize() != made.Group.DiskSize()
		}
	}
	switch {
	case resized && gib != 0:
		return []string{fmt.Sprintf("disks (%+d GiB in the new node groups)", gib)}
	case resized || p.plan.NodesAdded != p.plan.NodesRemoved:
		return []string{"disks"}
	}
	return nil
}

// spotLeftOut is for a plan that starts or removes Spot nodes, which the figures price as on demand.
func (p *planner) spotLeftOut() []string {
	spot := func(group string) bool { return p.group(group).CapacityType == rack.Spot }
	affected := slices.ContainsFunc(p.drained, spot) || slices.ContainsFunc(p.trim.Chosen, func(node steps.SurplusNode) bool { return spot(node.Group) })
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		affected = affected || made.Group.CapacityType == rack.Spot
	}
	for step, update := range ofKind[steps.UpdateGroup](p.steps) {
		affected = affected || update.Nodes > 0 && spot(step.Target)
	}
	if affected {
		return []string{"the discount on Spot nodes"}
	}
	return nil
}

func (p *planner) karpenterLeftOut() (left []string) {
	var pools []string // a pool and its class share a name
	overlays := false
	for _, step := range p.steps {
		switch object := step.object(); {
		case object == nil:
		case isOverlay(*object):
			overlays = true
		default:
			pools = append(pools, object.Name)
		}
	}
	if slices.Sort(pools); len(pools) > 0 {
		left = append(left, "the nodes that Karpenter runs for pool "+wording.Some(slices.Compact(pools)))
	}
	if overlays {
		left = append(left, "the instance types that Karpenter chooses under the changed overlays")
	}
	return left
}

// autoscalerLeftOut is for a plan that changes what Cluster Autoscaler may do, or that leaves pods to find new nodes.
func (p *planner) autoscalerLeftOut() (left []string) {
	affected := false
	for step := range ofKind[steps.EditDeployment](p.steps) {
		affected = affected || step.Stage != int(stageController)
	}
	for step, update := range ofKind[steps.UpdateGroup](p.steps) {
		group := p.group(step.Target)
		call := group.Toward(update.Want)
		affected = affected || (call.Max != nil || call.Min != nil && call.Desired == nil) && p.autoscaled(group)
	}
	if affected {
		left = append(left, "the nodes that Cluster Autoscaler adds or removes")
	}
	if p.plan.NodesRemoved > 0 && len(p.plan.PodsMoved) > 0 {
		left = append(left, "any node that is started for the pods that move")
	}
	return left
}
