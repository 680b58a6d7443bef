package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// checkHeld warns of the budgets that allow no eviction.
func (p *planner) checkHeld(evicted []*k8s.Pod, budgets map[*k8s.Pod][]*k8s.DisruptionBudget) {
	convox := slices.ContainsFunc(p.cluster.Workloads, func(w k8s.Workload) bool {
		return w.Kind == "Deployment" && w.Namespace == p.Rack.Cluster+"-system" && w.Name == "api" && w.PodLabels["system"] == "convox" && w.Available > 0
	})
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

// checkOutages names every workload that will lose all its Ready pods, or all but the one that a wave holds back.
func (p *planner) checkOutages(evicted []*k8s.Pod, budgets map[*k8s.Pod][]*k8s.DisruptionBudget, waveOf map[string]int) {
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

	var down, reduced []string
	judged := map[string]bool{}
	for _, pod := range evicted {
		workload := pod.Workload()
		if !pod.Ready || pod.Owner.Kind == "Job" || judged[workload] {
			continue
		}
		judged[workload] = true
		if !slices.ContainsFunc(ready[workload], func(other *k8s.Pod) bool { return waveOf[other.Node] != waveOf[pod.Node] }) && !protected(workload) {
			if len(ready[workload]) == 1 {
				down = append(down, workload)
			} else {
				reduced = append(reduced, workload)
			}
		}
	}
	if slices.Sort(down); len(down) > 0 {
		p.warn(rack.Finding{
			Code:    "workload_down",
			Message: "these workloads will have no Ready pod until a replacement starts, since the drain evicts their only one: " + strings.Join(down, ", "),
			Remedy:  "to avoid that, give each at least two replicas",
		})
	}
	if slices.Sort(reduced); len(reduced) > 0 {
		p.warn(rack.Finding{
			Code:    "workload_reduced",
			Message: "these workloads will be down to one Ready pod until a replacement starts, since one wave takes all their pods: " + strings.Join(reduced, ", "),
			Remedy:  "to keep more of them, give each a PodDisruptionBudget",
		})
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
			Message: "the drain evicts pods of these Jobs, which fails any that has no retries left, and rackd may not read them to tell which: " +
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
