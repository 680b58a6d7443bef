package foresight

import (
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
)

// workloadFindings are about what runs in the cluster. Without pools, only a stuck budget matters: it
// also stops rackd's own drains.
func (f *fleet) workloadFindings() (findings []finding) {
	if !f.Scope.Workloads {
		return nil
	}
	for _, b := range f.Cluster.DisruptionBudgets {
		if rule := neverAllows(b); rule != "" {
			findings = append(findings, newFinding("pdb_never_allows_eviction", "PodDisruptionBudget/"+b.Namespace+"/"+b.Name,
				"PodDisruptionBudget %s/%s has %s over %d pods, so it can never allow an eviction: drains wait on it, and an interruption kills its pods all the same.",
				b.Namespace, b.Name, rule, b.ExpectedPods).withFix("Use maxUnavailable: 1, with two replicas or more.", nil))
		}
	}
	if len(f.pools) == 0 {
		return findings
	}
	poolOfNode := map[string]string{}
	for _, node := range f.Cluster.Nodes {
		poolOfNode[node.Name] = node.Pool()
	}
	return slices.Concat(findings, f.deploymentFindings(poolOfNode), f.podFindings(poolOfNode))
}

// neverAllows is the rule by which a budget allows no eviction even when all its pods are healthy, or empty.
func neverAllows(b k8s.DisruptionBudget) string {
	switch {
	case b.ExpectedPods == 0 || b.MustStay() < b.ExpectedPods:
		return ""
	case b.MaxUnavailable != "":
		return "maxUnavailable " + b.MaxUnavailable
	}
	return "minAvailable " + b.MinAvailable
}

// deploymentFindings concern the Deployments that consolidation may evict: those with a pod in a pool
// that consolidates nodes in use, and those outside kube-system that are not on any pool's nodes yet.
func (f *fleet) deploymentFindings(poolOfNode map[string]string) (findings []finding) {
	if !slices.ContainsFunc(f.pools, (*pool).repacks) {
		return nil
	}
	repacked := map[string]bool{} // has an entry for each Deployment with a pod in some pool
	for _, pod := range f.Cluster.Pods {
		if name := poolOfNode[pod.Node]; name != "" && pod.Owner.Kind == "Deployment" {
			id, p := pod.Namespace+"/"+pod.Owner.Name, f.pool(name)
			repacked[id] = repacked[id] || p != nil && p.repacks() && !undisruptable(pod)
		}
	}
	var unguarded, unspread []string
	for _, w := range f.Cluster.Workloads {
		id := w.Namespace + "/" + w.Name
		exposed, placed := repacked[id]
		if w.Kind != "Deployment" || w.Replicas == 0 || !exposed && (placed || w.Namespace == k8s.SystemNamespace) {
			continue
		}
		if !slices.ContainsFunc(f.Cluster.DisruptionBudgets, func(b k8s.DisruptionBudget) bool { return b.Covers(w.Namespace, w.PodLabels) }) {
			unguarded = append(unguarded, id)
		}
		if !w.ZoneSpread && w.Replicas > 1 && len(f.Zones) != 1 {
			unspread = append(unspread, id)
		}
	}
	if len(unguarded) > 0 {
		findings = append(findings, newFinding("deployment_no_pdb", "",
			"Consolidation may evict every replica at once of Deployments that have no PodDisruptionBudget: %s.", list(sortedSet(unguarded), "and")).
			reaching(len(unguarded)).withFix("Give each a PodDisruptionBudget with maxUnavailable: 1, or consolidate only WhenEmpty until then.", nil))
	}
	if len(unspread) > 0 {
		findings = append(findings, newFinding("deployment_no_zone_spread", "",
			"Consolidation may pack into one zone the Deployments that have no zone spread: %s.", list(sortedSet(unspread), "and")).
			reaching(len(unspread)).withFix("Add a topologySpreadConstraint on topology.kubernetes.io/zone to each.", nil))
	}
	return findings
}

func undisruptable(pod k8s.Pod) bool {
	return pod.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true"
}

func (f *fleet) podFindings(poolOfNode map[string]string) (findings []finding) {
	var system, controllerPools []string
	pods, pinned := 0, 0
	for _, pod := range f.Cluster.Pods {
		name := poolOfNode[pod.Node]
		if name == "" || !pod.Evictable() {
			continue
		}
		if pods++; undisruptable(pod) {
			pinned++
		}
		switch {
		case pod.Namespace != k8s.SystemNamespace:
		case pod.Owner == k8s.Owner{Kind: "Deployment", Name: k8s.ControllerName}:
			controllerPools = append(controllerPools, name)
		default:
			system = append(system, pod.ID())
		}
	}
	if pinned > 1 && pinned*4 >= pods {
		findings = append(findings, newFinding("do_not_disrupt_widespread", "",
			"%d of the %d pods on Karpenter's nodes have karpenter.sh/do-not-disrupt, and each keeps its node from consolidation and drift.", pinned, pods).
			withFix("Keep the annotation for the few pods that cannot move, and give the rest PodDisruptionBudgets.", nil))
	}
	const remedy = "Select convox.io/system-node=true, and tolerate its taint."
	if len(controllerPools) > 0 {
		findings = append(findings, newFinding("controller_on_karpenter_node", "Deployment/"+k8s.SystemNamespace+"/"+k8s.ControllerName,
			"The Karpenter controller runs on a node of pool %s: if that node goes, nothing is left to replace it.", list(sortedSet(controllerPools), "and")).
			withFix(remedy, nil))
	}
	if len(system) > 0 {
		findings = append(findings, newFinding("system_pods_on_karpenter_nodes", "",
			"System pods run on nodes that Karpenter may disrupt: %s.", list(sortedSet(system), "and")).withFix(remedy, nil))
	}
	return findings
}
