package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// planSuccessors says, for each step that takes capacity away forwards or in its undo, which capacity
// has to exist at that moment.
func (p *planner) planSuccessors() {
	live := layoutOf(p.takingOver(), p.cluster)
	before, after := p.capacityBefore(live), p.capacityAfter(live)
	for i := range p.steps {
		step := &p.steps[i]
		made, createsGroup := step.spec.(*steps.CreateGroup)
		switch drain := steps.DrainOf(step.spec); {
		case createsGroup && made.Replaces != "":
			old := p.group(made.Replaces)
			step.UndoSuccessors = []rack.Successor{{Group: old.Name, Nodes: min(old.Ready, old.Sizes.Min), Of: step.Target}}
		case createsGroup, step.creates(rack.KindNodePool):
			step.UndoSuccessors = before
		case step.Stage == int(stageUntaint), step.Stage == int(stageRestoreAutoscaler):
			// Their undo leaves ordinary pods to the pools alone.
			step.UndoSuccessors = slices.DeleteFunc(slices.Clone(before), func(s rack.Successor) bool { return s.Pool != karpenter.WorkloadPool })
		case isKind[steps.TrimGroups](*step):
			step.Successors = p.trimSuccessors(after)
		case drain != nil:
			step.Successors = p.successorsOf(*drain, live, after)
		}
	}
}

func (p *planner) group(name string) rack.GroupView {
	groups := p.liveGroups()
	if i := slices.IndexFunc(groups, func(group rack.GroupView) bool { return group.Name == name }); i >= 0 {
		return groups[i]
	}
	return rack.GroupView{}
}

// successorsOf lists what takes over from the groups and pools of a drain.
func (p *planner) successorsOf(drain steps.Drain, live layout, rest []rack.Successor) (successors []rack.Successor) {
	needsRest := len(drain.Pools) > 0
	for _, name := range drain.Groups {
		if made := p.replacementOf(name); made != nil {
			successors = append(successors, rack.Successor{Group: made.Group.Name, Nodes: made.Group.Sizes.Min, Of: name})
			continue
		}
		old := p.group(name)
		if old.Name == "" {
			continue
		}
		kept, found := live.byKey[nodegroup.KeyOf(old)]
		if !found || kept.Name == name {
			needsRest = true
			continue
		}
		successor, stays := p.afterPlan(kept, min(1, kept.Sizes.Min, old.Nodes))
		if successor.Of = name; stays {
			successors = append(successors, successor)
			p.checkSuccessor(successor, kept)
		}
	}
	if needsRest {
		successors = append(successors, rest...)
	}
	return successors
}

// checkSuccessor blocks the drain of a group whose duplicate has no usable node, and gets none from the plan.
func (p *planner) checkSuccessor(successor rack.Successor, kept rack.GroupView) {
	freed := slices.ContainsFunc(p.cluster.Nodes, func(node k8s.Node) bool { return node.Group() == kept.Name && node.Freed().Usable() })
	launching := successor.Group != kept.Name || kept.Sizes.Desired > kept.Nodes
	if successor.Nodes > 0 && !freed && !launching {
		p.block(rack.Finding{
			Code: "successor_not_ready", Resource: groupResource(kept.Name), Remedy: "uncordon or repair its nodes first",
			Message: fmt.Sprintf("node group %s has no Ready, schedulable node to take the pods of %s", kept.Name, successor.Of),
		})
	}
}

func (p *planner) replacementOf(group string) *steps.CreateGroup {
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		if made.Replaces == group {
			return made
		}
	}
	return nil
}

// afterPlan is the group itself after the plan, or its replacement. It reports false if the plan leaves neither.
func (p *planner) afterPlan(group rack.GroupView, nodes int) (rack.Successor, bool) {
	if made := p.replacementOf(group.Name); made != nil {
		return rack.Successor{Group: made.Group.Name, Nodes: min(nodes, made.Group.Sizes.Min)}, true
	}
	return rack.Successor{Group: group.Name, Nodes: nodes}, !slices.Contains(p.drained, group.Name)
}

// workingSystemGroups are those that take ordinary pods while Karpenter is off.
func (p *planner) workingSystemGroups(live layout) (groups []rack.GroupView) {
	for _, change := range p.groups {
		if group := live.byKey[change.Key]; change.Key.System() && group.Ready > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// capacityBefore is what takes ordinary pods now, and must again after a rollback.
func (p *planner) capacityBefore(live layout) (successors []rack.Successor) {
	if !params.KarpenterEnabled.Of(p.Rack.Values) {
		for _, group := range p.workingSystemGroups(live) {
			successors = append(successors, rack.Successor{Group: group.Name, Nodes: 1})
		}
		return successors
	}
	for _, pool := range p.cluster.Objects {
		relied := pool.Name == karpenter.WorkloadPool || slices.Contains(p.drainedPools, pool.Name)
		if pool.Kind == rack.KindNodePool && relied && pool.Ready() && !pool.Deleting {
			successors = append(successors, rack.Successor{Pool: pool.Name})
		}
	}
	return successors
}

// capacityAfter is what takes the pods of a pool or a group that has no successor of its own.
func (p *planner) capacityAfter(live layout) (successors []rack.Successor) {
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		if key, _ := nodegroup.ParseName(p.takingOver(), made.Group.Name); key.Additional() && made.Replaces == "" {
			successors = append(successors, rack.Successor{Group: made.Group.Name, Nodes: made.Group.Sizes.Min})
		}
	}
	if !params.KarpenterEnabled.Of(p.After.Values) {
		for _, group := range p.workingSystemGroups(live) {
			if successor, stays := p.afterPlan(group, 1); stays {
				successors = append(successors, successor)
			}
		}
		return successors
	}
	if pool := find(p.cluster.Objects, rack.KindNodePool, karpenter.WorkloadPool); pool != nil && pool.Ready() {
		successors = append(successors, rack.Successor{Pool: karpenter.WorkloadPool})
	}
	for _, step := range p.steps {
		if step.creates(rack.KindNodePool) {
			successors = append(successors, rack.Successor{Pool: step.object().Name})
		}
	}
	return successors
}
