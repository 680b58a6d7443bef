package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

func isOverlay(object rack.Object) bool { return object.Kind == rack.KindNodeOverlay }

// wantGate is whether the NodeOverlay gate should be on afterwards.
func (p *planner) wantGate(is []rack.Object, live bool) bool {
	touched := slices.ContainsFunc(p.steps, func(step step) bool { return step.object() != nil && isOverlay(*step.object()) })
	switch {
	case slices.ContainsFunc(is, isOverlay):
		return live || touched || p.reconciling() || p.names(params.Overlays.Name)
	case !live || !touched:
		return live
	}
	for _, overlay := range p.cluster.Objects {
		deleted := slices.ContainsFunc(p.steps, func(step step) bool { return step.Target == overlay.ID() })
		if isOverlay(overlay) && !deleted {
			p.warn(rack.Finding{
				Code: "gate_kept", Resource: overlay.ID(),
				Message: fmt.Sprintf("the NodeOverlay feature gate stays on for %s, which rackd does not manage", overlay.ID()),
			})
			return true
		}
	}
	return false
}

// checkOverlayEvaluation blocks what needs Karpenter to evaluate the overlays again, while a class
// keeps it from doing so. With the gate on, a pool launches nothing until it has been evaluated.
func (p *planner) checkOverlayEvaluation() {
	harm := p.needsEvaluation()
	if harm == "" {
		return
	}
	for _, pool := range p.cluster.Objects {
		if pool.Kind != rack.KindNodePool {
			continue
		}
		class := find(p.cluster.Objects, rack.KindNodeClass, pool.ClassName())
		if class == nil || !class.StopsOverlays() {
			continue
		}
		fixedFirst := slices.ContainsFunc(p.steps, func(step step) bool { return step.Target == class.ID() && step.Stage == int(stageClasses) })
		if !fixedFirst {
			p.block(rack.Finding{
				Code: "class_not_ready", Resource: class.ID(), Remedy: "fix the class's subnet selector or remove the pool first",
				Message: fmt.Sprintf("%s of %s is not ready and has no subnets, which stops Karpenter from evaluating overlays while the NodeOverlay gate is on: %s",
					class.ID(), pool.ID(), harm),
			})
		}
	}
}

// needsEvaluation is what would go wrong with the plan if Karpenter evaluated no overlays. It is empty if nothing would.
func (p *planner) needsEvaluation() (harm string) {
	if p.cluster.Controller == nil {
		return ""
	}
	container := p.cluster.Controller.Container("controller")
	gate := karpenter.GateOn(container.Env[k8s.EnvFeatureGates])
	if slices.Contains(container.Indirect, k8s.EnvFeatureGates) { // it cannot be read, and overlays are of no use without it
		gate = slices.ContainsFunc(p.objectsAfter(), isOverlay)
	}
	restarts := false
	for _, step := range p.steps {
		switch edit, edits := step.spec.(*steps.EditDeployment); {
		case edits && step.Target == k8s.ControllerName:
			restarts, gate = true, *cmp.Or(edit.Gate, &gate)
		case step.object() != nil && isOverlay(*step.object()):
			harm = "the change to " + step.Target + " would not take effect"
		case step.creates(rack.KindNodePool):
			harm = "the new " + step.Target + " could launch no node"
		}
	}
	switch {
	case !gate:
		return ""
	case restarts:
		return "once the controller has restarted, no pool could launch a node"
	case p.drainsController():
		return "the drain restarts the controller, and then no pool could launch a node"
	}
	return harm
}

func (p *planner) drainsController() bool {
	drain := p.drain()
	return slices.ContainsFunc(p.cluster.Pods, func(pod k8s.Pod) bool {
		return pod.Namespace == k8s.SystemNamespace && pod.Owner == k8s.Owner{Kind: "Deployment", Name: k8s.ControllerName} &&
			slices.ContainsFunc(p.cluster.Nodes, func(node k8s.Node) bool { return node.Name == pod.Node && drain.Holds(node) })
	})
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
