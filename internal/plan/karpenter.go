package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// names reports whether the request sets the parameter, to a new value or to the one that it has.
func (in Input) names(param string) bool { return slices.Contains(in.named(), param) }

// namesQueue reports whether the request says if the interruption queue should exist.
func (in Input) namesQueue() bool {
	if params.KarpenterEnabled.Of(in.After.Values) {
		return in.names(params.InterruptionQueue.Name)
	}
	return in.names(params.KarpenterEnabled.Name)
}

// widenForKarpenter adds to the scope what planKarpenter has to see, and reports whether the change concerns it.
func widenForKarpenter(in Input, scope *rack.Scope) (concerned bool) {
	before, after := in.Rack.Values, in.After.Values
	on := params.KarpenterEnabled.Of(after)
	if in.names(params.KarpenterEnabled.Name) || on && slices.ContainsFunc(in.named(), karpenter.Reads) {
		scope.Groups, scope.Karpenter, scope.Workloads, concerned = true, true, true, true
		scope.InstanceTypes = scope.InstanceTypes || on
	}
	if wantsQueue(before) != wantsQueue(after) || in.namesQueue() {
		scope.Karpenter, concerned = true, true
		// Reading the queue needs permissions that a rack without one can do without.
		scope.Queue = wantsQueue(before) || wantsQueue(after)
	}
	return concerned
}

// planKarpenter plans the objects, the controller and the autoscaler.
func (p *planner) planKarpenter() {
	defer p.checkOverlayEvaluation() // a drain alone can restart the controller
	if !p.reconciling() && !widenForKarpenter(p.Input, &rack.Scope{}) {
		return
	}
	was, is := p.rendered(p.objects.before), p.rendered(p.objects.after)
	first := len(p.steps)
	p.planObjects(was, is)
	p.planController(is)
	if len(p.steps) > first || len(is) > 0 && (len(was) == 0 || p.reconciling()) {
		p.checkInstalled(is)
	}
	p.planAutoscaler()
	if !p.reconciling() {
		p.foresee(was, is)
	}
	p.checkLaunches()
	p.warnOfRepricing()
}

// renderedObjects returns the Karpenter objects that the values ask for before and after a change: none
// while Karpenter is off. Each side is rendered once, when it is first needed, and is read only.
type renderedObjects struct{ before, after func() ([]rack.Object, error) }

func renderOnce(r rack.Rack, after rack.Settings) renderedObjects {
	once := func(values rack.Values) func() ([]rack.Object, error) {
		return sync.OnceValues(func() ([]rack.Object, error) {
			if !params.KarpenterEnabled.Of(values) {
				return nil, nil
			}
			return karpenter.Render(r.Cluster, values)
		})
	}
	before := once(r.Values)
	if maps.Equal(r.Values, after.Values) {
		return renderedObjects{before, before}
	}
	return renderedObjects{before, once(after.Values)}
}

// rendered returns one side of p.objects, and blocks the plan if that side does not render.
func (p *planner) rendered(side func() ([]rack.Object, error)) []rack.Object {
	objects, err := side()
	if err != nil {
		p.block(rack.Finding{Code: "invalid_values", Message: "the Karpenter values do not render: " + err.Error()})
	}
	return objects
}

// checkInstalled blocks a change that needs CRDs or a controller that the cluster lacks.
func (p *planner) checkInstalled(wanted []rack.Object) {
	const helm = "helm upgrade --install %[1]s oci://public.ecr.aws/karpenter/%[1]s --version " + karpenterRelease + " --namespace " + k8s.SystemNamespace
	var missing []string
	for _, object := range wanted {
		if !slices.Contains(p.cluster.KarpenterKinds, object.Kind) && !slices.Contains(missing, string(object.Kind)) {
			missing = append(missing, string(object.Kind))
		}
	}
	if len(missing) > 0 {
		p.block(rack.Finding{
			Code: "karpenter_crds_missing", Remedy: "install them: " + fmt.Sprintf(helm, "karpenter-crd"),
			Message: "the cluster lacks Karpenter's CRDs for " + strings.Join(missing, ", "),
		})
	}
	if p.cluster.Controller == nil {
		p.differ(controllerResource, "exists", len(wanted) > 0, false)
		replicas := ""
		if !params.HighAvailability.Of(p.After.Values) {
			replicas = " --set replicas=1" // two cannot share a node
		}
		p.block(rack.Finding{
			Code: "karpenter_controller_missing", Resource: controllerResource,
			Remedy: fmt.Sprintf("create its IAM roles and install it: "+helm+" --set settings.clusterName=%[2]s "+
				"--set 'tolerations[0].key=%[3]s,tolerations[0].operator=Exists'", "karpenter", p.Rack.Cluster, nodegroup.SystemLabel) + replicas,
			Message: fmt.Sprintf("the cluster has no Karpenter controller (Deployment %s in %s)", k8s.ControllerName, k8s.SystemNamespace),
		})
		return
	}

	// A controller that selects the system label cannot run until this plan has set it.
	waits := slices.ContainsFunc(p.steps, func(step step) bool { return step.object() != nil })
	if controller := p.cluster.Controller; waits && controller.Available == 0 && (controller.Replicas == 0 || !p.labelsSystemGroups()) {
		p.block(rack.Finding{
			Code: "controller_unavailable", Resource: controllerResource,
			Message: "the Karpenter controller has no available replica, so no object that rackd writes could become Ready",
			Remedy:  "get it running first",
		})
	}

	tolerated := slices.ContainsFunc(p.cluster.Controller.Tolerations, func(t k8s.Toleration) bool { return t.Tolerates(nodegroup.SystemTaint) })
	if !tolerated && p.taintsSystemGroups() {
		p.block(rack.Finding{
			Code: "controller_intolerant", Resource: controllerResource,
			Message: fmt.Sprintf("the Karpenter controller does not tolerate %s, so after its next restart it could not run on the system nodes", nodegroup.SystemTaint),
			Remedy:  "add that toleration to the chart's tolerations value",
		})
	}
}

// karpenterRelease is the release whose CRDs rackd validates against.
const karpenterRelease = "1.10.0"

func (p *planner) labelsSystemGroups() bool {
	return slices.ContainsFunc(p.steps, func(step step) bool { return step.Stage == int(stageLabel) })
}

func (p *planner) taintsSystemGroups() bool {
	return slices.ContainsFunc(p.steps, func(step step) bool {
		switch spec := step.spec.(type) {
		case *steps.UpdateGroup:
			return slices.Contains(spec.Want.SetTaints, nodegroup.SystemTaint)
		case *steps.CreateGroup:
			return slices.Contains(spec.Group.Taints, nodegroup.SystemTaint)
		}
		return false
	})
}

func find(objects []rack.Object, kind rack.Kind, name string) *rack.Object {
	for i := range objects {
		if objects[i].Kind == kind && objects[i].Name == name {
			return &objects[i]
		}
	}
	return nil
}
