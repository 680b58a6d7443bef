package plan

import (
	"maps"
	"slices"
	"strings"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// checkHeld warns of the budgets that allow no eviction.
func (p *planner) checkHeld(evicted []*k8s.Pod, budgets map[*k8s.Pod][]*k8s.DisruptionBudget) {
	convox := p.convoxRuns()
	held, restarted := map[string]bool{}, map[string]bool{}
	for _, pod := range evicted {
		for _, budget := range budgets[pod] {
			switch name := budget.Namespace + "/" + budget.Name; {
			case budget.Allowed > 0:
			case convox && restartedByConvox(pod):
				restarted[name] = true
			default:
				held[name] = true
			}
		}
	}
	if len(held) > 0 {
		p.warn(rack.Finding{
			Code:    "drain_held",
			Message: "the drain will wait on a PodDisruptionBudget that allows no eviction now: " + wording.Some(slices.Sorted(maps.Keys(held))),
			Remedy:  "add replicas or loosen the budget before the apply's deadline",
		})
	}
	if len(restarted) > 0 {
		p.warn(rack.Finding{
			Code: "drain_held",
			Message: "Convox restarts a service when its node is cordoned and its PodDisruptionBudget allows no eviction, " +
				"as with one replica, so the drain will wait for Convox to move these: " + wording.Some(slices.Sorted(maps.Keys(restarted))),
		})
	}
}

// restartedByConvox reports whether the pod is of a Convox service, or of the autoscaler that Convox installs.
func restartedByConvox(pod *k8s.Pod) bool {
	service := pod.Labels["system"] == "convox" && pod.Labels["app"] != "" && pod.Labels["service"] != ""
	return pod.Owner.Kind == "Deployment" && (service || pod.Owner.Name == k8s.AutoscalerName)
}

// exposed lists the workloads whose Ready pods are all evicted in one batch, with no budget to keep
// one of them: those with a single Ready pod, and those with more. batchOf numbers nodes from 1.
func (p *planner) exposed(evicted []*k8s.Pod, budgets map[*k8s.Pod][]*k8s.DisruptionBudget, batchOf map[string]int) (single, several []string) {
	pods, ready := map[string]int{}, map[string][]*k8s.Pod{}
	for i := range p.cluster.Pods {
		if pod := &p.cluster.Pods[i]; !pod.Finished && !pod.Deleting {
			workload := pod.Workload()
			if pods[workload]++; pod.Ready {
				ready[workload] = append(ready[workload], pod)
			}
		}
	}
	// protected reports whether a budget keeps one of the Ready pods, whatever its other pods do.
	protected := func(workload string) bool {
		covered := map[*k8s.DisruptionBudget]int{}
		for _, pod := range ready[workload] {
			for _, budget := range budgets[pod] {
				covered[budget]++
			}
		}
		for budget, count := range covered {
			others := budget.ExpectedPods - pods[workload]
			if budget.Allowed < count && (others <= 0 || budget.MustStay() > others) {
				return true
			}
		}
		return false
	}

	judged := map[string]bool{}
	for _, pod := range evicted {
		workload := pod.Workload()
		if !pod.Ready || pod.Owner.Kind == "Job" || judged[workload] {
			continue
		}
		judged[workload] = true
		switch {
		case slices.ContainsFunc(ready[workload], func(other *k8s.Pod) bool { return batchOf[other.Node] != batchOf[pod.Node] }), protected(workload):
		case len(ready[workload]) == 1:
			single = append(single, workload)
		default:
			several = append(several, workload)
		}
	}
	return single, several
}

// warnDown names every one of the workloads, after the cause of their outage.
func (p *planner) warnDown(workloads []string, cause, remedy string) {
	if slices.Sort(workloads); len(workloads) > 0 {
		p.warn(rack.Finding{
			Code: "workload_down", Remedy: "to avoid that, " + remedy,
			Message: "these workloads will have no Ready pod until a replacement starts, since " + cause + ": " + strings.Join(workloads, ", "),
		})
	}
}

// checkOutages names every workload that the drain leaves no Ready pod, or only the one that a wave holds back.
func (p *planner) checkOutages(evicted []*k8s.Pod, budgets map[*k8s.Pod][]*k8s.DisruptionBudget, waveOf map[string]int) {
	down, reduced := p.exposed(evicted, budgets, waveOf)
	p.warnDown(down, "the drain evicts their only one", "give each at least two replicas")
	if slices.Sort(reduced); len(reduced) > 0 {
		p.warn(rack.Finding{
			Code:    "workload_reduced",
			Message: "these workloads will be down to one Ready pod until a replacement starts, since one wave takes all their pods: " + strings.Join(reduced, ", "),
			Remedy:  "to keep more of them, give each a PodDisruptionBudget",
		})
	}
}

// checkRollOutages names the workloads that go down, and the Jobs that fail, when Karpenter replaces
// these nodes. It evicts all the pods of a node at once, and leaves a node that has a pod marked do-not-disrupt.
func (p *planner) checkRollOutages(nodes []string) {
	batchOf := map[string]int{}
	for i, node := range nodes {
		batchOf[node] = i + 1
	}
	for _, pod := range p.cluster.Pods {
		if !pod.Finished && pod.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" {
			delete(batchOf, pod.Node)
		}
	}
	_, evicted := p.podsOn(batchOf)
	single, several := p.exposed(evicted, p.budgetsOf(evicted), batchOf)
	p.warnDown(append(single, several...), "Karpenter replaces the node that has them all", "give each at least two replicas and a PodDisruptionBudget")
	p.checkJobs(evicted)
}

// checkRestart is for an edit of a Deployment's pods, whose rollout may stop them all before it starts one.
func (p *planner) checkRestart(deployment k8s.Workload) {
	if deployment.Available > 0 && deployment.MinAvailable == 0 {
		p.warnDown([]string{deployment.Kind + " " + deployment.Namespace + "/" + deployment.Name},
			"their rollout stops the old pods first", "give it more replicas than its rollout may take away")
	}
}

// checkJobs names every Job that the evictions would fail.
func (p *planner) checkJobs(evicted []*k8s.Pod) {
	evictions := map[string]int{}
	for _, pod := range evicted {
		if pod.Owner.Kind == "Job" {
			evictions[pod.Workload()]++
		}
	}
	if p.cluster.JobsUnreadable && len(evictions) > 0 {
		p.warn(rack.Finding{
			Code: "job_fails",
			Message: "the drain evicts pods of these Jobs, which fails any that has no retries left, and rackd may not read them to find out which: " +
				strings.Join(slices.Sorted(maps.Keys(evictions)), ", "),
			Remedy: "let them finish first, or allow rackd to list jobs",
		})
	}
	var failing []string
	for _, job := range p.cluster.Jobs {
		if name := "Job " + job.Namespace + "/" + job.Name; job.Retries != nil && evictions[name] > *job.Retries {
			failing = append(failing, name)
		}
	}
	if len(failing) > 0 {
		p.warn(rack.Finding{
			Code:    "job_fails",
			Message: "the drain evicts more pods of these Jobs than they may retry, so they will fail: " + strings.Join(failing, ", "),
			Remedy:  "let them finish first, raise backoffLimit, or give them a podFailurePolicy that ignores DisruptionTarget",
		})
	}
}
