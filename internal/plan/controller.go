package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

const controllerResource = "Deployment/" + k8s.ControllerName

// planController sets the feature gate and the interruption queue in one edit, and so one restart.
func (p *planner) planController(is []rack.Object) {
	if p.cluster.Controller == nil {
		if wantsQueue(p.After.Values) {
			p.checkInstalled(is)
		}
		return
	}
	container := p.cluster.Controller.Container("controller")
	change := steps.EditDeployment{
		Edit:      k8s.DeploymentEdit{Container: container.Name},
		Restore:   k8s.DeploymentEdit{Container: container.Name},
		Available: p.cluster.Controller.Available,
	}
	var diff []rack.FieldDiff
	var what []string

	gates := container.Env[k8s.EnvFeatureGates]
	gate := karpenter.GateOn(gates)
	if want := p.wantGate(is, gate); want != gate && p.mayEdit(container, k8s.EnvFeatureGates) {
		change.Gate = &want
		p.differ(controllerResource, "feature_gates.NodeOverlay", want, !want)
		diff = append(diff, rack.FieldDiff{Path: "env." + k8s.EnvFeatureGates, Old: gates, New: karpenter.WithGate(gates, want)})
		what = append(what, "turn the NodeOverlay feature gate "+map[bool]string{true: "on", false: "off"}[want])
	}

	queue := container.Env[k8s.EnvInterruptionQueue]
	if want := p.planQueue(container); want != queue {
		change.Edit.Env = map[string]*string{k8s.EnvInterruptionQueue: unlessEmpty(want)}
		change.Restore.Env = map[string]*string{k8s.EnvInterruptionQueue: unlessEmpty(queue)}
		p.differ(controllerResource, "interruption_queue", cmp.Or(want, "absent"), cmp.Or(queue, "absent"))
		diff = append(diff, rack.FieldDiff{Path: "env." + k8s.EnvInterruptionQueue, Old: queue, New: want})
		what = append(what, "set the interruption queue to "+cmp.Or(want, "none"))
	}
	if len(what) == 0 {
		return
	}

	p.checkRollout(&change)
	p.add(stageController, &change, rack.Step{
		Target: k8s.ControllerName, Diff: diff,
		Summary: "restart the Karpenter controller to " + strings.Join(what, " and "),
	})
	p.warn(rack.Finding{
		Code: "controller_restart", Resource: controllerResource,
		Message: "the Karpenter controller restarts to " + strings.Join(what, " and ") + ", which briefly pauses provisioning",
	})
}

// mayEdit refuses a variable whose value comes from elsewhere, which rackd can neither read nor restore.
func (p *planner) mayEdit(container k8s.Container, variable string) bool {
	indirect := slices.Contains(container.Indirect, variable)
	if indirect {
		p.warn(rack.Finding{
			Code: "controller_setting_left_alone", Resource: controllerResource,
			Message: fmt.Sprintf("the controller takes %s from a ConfigMap or a Secret, so rackd leaves it alone: set it there", variable),
		})
	}
	return !indirect
}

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

func isOverlay(object rack.Object) bool { return object.Kind == rack.KindNodeOverlay }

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

// planQueue creates or deletes the interruption queue, and returns the name that the controller
// should have. A queue that someone else gave the controller is left alone.
func (p *planner) planQueue(controller k8s.Container) string {
	current, name, live := controller.Env[k8s.EnvInterruptionQueue], awsname.Queue(p.Rack.Cluster), p.cluster.Queue
	concerned := p.scope.Queue || (p.reconciling() || p.namesQueue()) && live.Ours
	if !concerned || !p.mayEdit(controller, k8s.EnvInterruptionQueue) {
		return current
	}
	want := wantsQueue(p.After.Values)
	if current != "" && (current != name || live.Exists && !live.Ours) {
		if !p.reconciling() {
			p.warn(rack.Finding{
				Code: "queue_left_alone", Resource: controllerResource,
				Message: fmt.Sprintf("the controller already has interruption queue %s, which rackd did not make and leaves alone", current),
			})
		}
		return current
	}
	switch {
	case want && live.Exists && !live.Ours:
		p.block(rack.Finding{
			Code:    "queue_name_taken",
			Message: fmt.Sprintf("SQS queue %s exists and rackd did not make it; Karpenter would delete every message in it", name),
			Remedy:  "if it is meant for Karpenter, set the chart's settings.interruptionQueue to it yourself",
		})
	case want && !live.Complete:
		p.differ("queue/"+name, "complete", true, false)
		p.add(stageCreateQueue, &steps.CreateQueue{}, rack.Step{Target: name, UndoRemoves: true, Summary: "create SQS queue " + name + " and its EventBridge rules"})
		p.warn(rack.Finding{
			Code:    "queue_permissions",
			Message: "the controller's IAM role needs sqs:GetQueueUrl, sqs:ReceiveMessage and sqs:DeleteMessage on queue " + name,
		})
	case !want && live.Ours:
		p.add(stageDeleteQueue, &steps.DeleteQueue{}, rack.Step{Target: name, Summary: "delete SQS queue " + name + " and its EventBridge rules"})
	}
	if want {
		return name
	}
	return ""
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func wantsQueue(values rack.Values) bool {
	return params.KarpenterEnabled.Of(values) && params.InterruptionQueue.Of(values)
}
