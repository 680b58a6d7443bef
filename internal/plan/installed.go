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

// karpenterRelease is the release whose CRDs rackd validates against.
const karpenterRelease = "1.10.0"

// The blockers for a cluster that is not ready for Karpenter.
const (
	codeCRDsMissing          = "karpenter_crds_missing"
	codeControllerMissing    = "karpenter_controller_missing"
	codeControllerIntolerant = "controller_intolerant"
	codeSystemIntolerant     = "system_pods_intolerant"
)

var installCodes = []string{codeCRDsMissing, codeControllerMissing, codeControllerIntolerant, codeSystemIntolerant}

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
			Code: codeCRDsMissing, Remedy: p.setupRemedy("install them: " + fmt.Sprintf(helm, "karpenter-crd")),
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
			Code: codeControllerMissing, Resource: controllerResource,
			Remedy: p.setupRemedy(fmt.Sprintf("create its IAM roles and install it: "+helm+" --set settings.clusterName=%[2]s "+
				"--set 'tolerations[0].key=%[3]s,tolerations[0].operator=Exists'", "karpenter", p.Rack.Cluster, nodegroup.SystemLabel) + replicas),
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

	if !tolerates(*p.cluster.Controller, nodegroup.SystemTaint) && p.taintsSystemGroups() {
		p.block(rack.Finding{
			Code: codeControllerIntolerant, Resource: controllerResource,
			Message: fmt.Sprintf("the Karpenter controller does not tolerate %s, so after its next restart it could not run on the system nodes", nodegroup.SystemTaint),
			Remedy:  "add that toleration to the chart's tolerations value",
		})
	}
}

// setupRemedy says how to prepare the cluster for Karpenter. byHand is the part that the blocker is about.
func (p *planner) setupRemedy(byHand string) string {
	if !p.convoxInstalled() {
		return fmt.Sprintf("run rackctl setup -r %s and follow the README.md that it writes; or, by hand, %s", p.Rack.Name, byHand)
	}
	on := rack.Settings{Values: rack.Values{params.AuthMode.Name: "true", params.KarpenterEnabled.Name: "true"}}
	command, _ := convoxCommand(p.Rack.Cluster, on, []string{params.AuthMode.Name, params.KarpenterEnabled.Name})
	return fmt.Sprintf("have Convox do the first enabling, which installs Karpenter and prepares Convox's own pods, and then run %s. Convox's command is: %s",
		importCommand(p.Rack), command)
}

func (p *planner) convoxInstalled() bool {
	return p.Rack.Owner == rack.OwnerConvox || slices.ContainsFunc(p.cluster.Workloads, func(w k8s.Workload) bool {
		return p.inConvoxNamespace(w) && w.Name == "api" && w.PodLabels["system"] == "convox"
	})
}

func (p *planner) inConvoxNamespace(w k8s.Workload) bool {
	return w.Namespace == p.Rack.Cluster+"-system"
}

func (p *planner) checkSystemWorkloads() {
	if p.names(params.KarpenterEnabled.Name) && p.taintsSystemGroups() {
		if finding, found := p.strandedWorkloads(); found {
			p.block(finding)
		}
	}
}

// StrandedWorkloads is the blocker, if any, for CoreDNS and Convox's own Deployments: once the system groups are
// tainted, they could run only on Karpenter's nodes. Karpenter needs DNS to start a node, so it could not recover
// from losing the last of those. It has to see the groups and the workloads.
func StrandedWorkloads(r rack.Rack, cluster rack.Cluster) (finding rack.Finding, found bool) {
	return (&planner{Input: Input{Rack: r, After: r.Settings}, cluster: cluster}).strandedWorkloads()
}

func (p *planner) strandedWorkloads() (finding rack.Finding, found bool) {
	convox := p.convoxInstalled()
	var stranded []string
	for _, w := range p.cluster.Workloads {
		essential := w.Namespace == k8s.SystemNamespace && w.Name == "coredns" || convox && p.inConvoxNamespace(w)
		if essential && w.Kind == "Deployment" && w.Replicas > 0 && !tolerates(w, nodegroup.SystemTaint) && !p.hasOtherNode(w) {
			stranded = append(stranded, w.Namespace+"/"+w.Name)
		}
	}
	return rack.Finding{
		Code: codeSystemIntolerant,
		Message: fmt.Sprintf("the system nodes get the taint %s, which would leave these Deployments no node that they tolerate but Karpenter's own: %s",
			nodegroup.SystemTaint, wording.Some(stranded)),
		Remedy: p.setupRemedy("add a toleration for that taint to CoreDNS, in the add-on's configuration if EKS manages it"),
	}, len(stranded) > 0
}

func tolerates(w k8s.Workload, taint k8s.Taint) bool {
	return slices.ContainsFunc(w.Tolerations, func(t k8s.Toleration) bool { return t.Tolerates(taint) })
}

// hasOtherNode reports whether a Deployment can use a node that stays, outside the system groups and the pools.
func (p *planner) hasOtherNode(w k8s.Workload) bool {
	leaving := slices.Clone(p.drained)
	for _, group := range p.liveGroups() {
		if group.Kind == rack.RoleSystem {
			leaving = append(leaving, group.Name)
		}
	}
	return slices.ContainsFunc(p.cluster.Nodes, func(node k8s.Node) bool {
		if !node.Ready || node.Cordoned || node.Pool() != "" || slices.Contains(leaving, node.Group()) {
			return false
		}
		// Fargate gives its pods their toleration only as they are created.
		return !slices.ContainsFunc(node.Taints, func(taint k8s.Taint) bool { return taint.Effect != "PreferNoSchedule" && !tolerates(w, taint) }) ||
			node.Labels["eks.amazonaws.com/compute-type"] == "fargate" && slices.ContainsFunc(p.cluster.Pods, func(pod k8s.Pod) bool {
				return pod.Node == node.Name && pod.Namespace == w.Namespace && pod.Owner == k8s.Owner{Kind: w.Kind, Name: w.Name}
			})
	})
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
