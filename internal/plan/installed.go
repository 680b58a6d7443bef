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
)

// karpenterRelease is the release whose CRDs rackd validates against.
const karpenterRelease = "1.10.0"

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
