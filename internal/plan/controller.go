package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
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

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
