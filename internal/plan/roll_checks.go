package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan/fit"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// checkRoll runs the drain's checks for EKS's own drain, which is less careful than rackd's: it waits for
// no build and no replacement, and gives up on an eviction after 15 minutes.
func (p *planner) checkRoll(groups []rack.GroupView, force bool) {
	var nodes []k8s.Node
	batchOf := map[string]int{} // nodes that may be drained at the same time share a number
	for _, group := range groups {
		first := len(nodes) + 1
		for _, node := range p.nodesOfGroup(group.Name) {
			// EKS takes the nodes at random, so above a pace of one any of them may go together.
			if nodes = append(nodes, node); rollPace(group) == 1 {
				batchOf[node.Name] = len(nodes)
			} else {
				batchOf[node.Name] = first
			}
		}
	}
	movedByConvox := p.budgetsMovedByConvox()
	for _, obstacle := range (steps.RollGroup{MovedByConvox: movedByConvox}).Obstacles(nodes, p.cluster.Pods, p.cluster.DisruptionBudgets) {
		p.reportObstacle(obstacle, force)
	}

	evicted := p.evictedFrom(nodes)
	for _, pod := range evicted {
		p.plan.PodsMoved = append(p.plan.PodsMoved, pod.ID())
	}
	budgets := p.budgetsOf(evicted)
	for _, group := range groups {
		p.checkRollFits(group, budgets, force)
	}
	reportPods(p.warn, evicted, rack.Finding{Code: "empty_dir", Message: "the roll loses the emptyDir data of these pods"},
		func(pod *k8s.Pod) bool { return pod.EmptyDir })
	reportPods(p.warn, evicted, rack.Finding{Code: "do_not_disrupt_evicted", Message: "EKS evicts these pods although they have karpenter.sh/do-not-disrupt"},
		func(pod *k8s.Pod) bool { return pod.Annotations["karpenter.sh/do-not-disrupt"] == "true" })
	p.checkJobs(evicted)

	heldForConvox := func(pod *k8s.Pod) bool {
		return slices.ContainsFunc(budgets[pod], func(b *k8s.DisruptionBudget) bool { return slices.Contains(movedByConvox, b.Namespace+"/"+b.Name) })
	}
	reportPods(p.warn, evicted, rack.Finding{
		Code: "drain_held", Message: "a PodDisruptionBudget allows no eviction of these pods, so the roll relies on Convox to restart them when their node is cordoned",
	}, heldForConvox)
	if force { // a budget that allows nothing then protects nothing
		maps.DeleteFunc(budgets, func(pod *k8s.Pod, covering []*k8s.DisruptionBudget) bool {
			return !heldForConvox(pod) && (len(covering) > 1 || len(covering) == 1 && covering[0].Allowed == 0)
		})
	}
	single, several := p.exposed(evicted, budgets, batchOf)
	p.warnDown(append(single, several...), "EKS may evict all of them at once", "give each at least two replicas and a PodDisruptionBudget")
}

func (p *planner) reportObstacle(obstacle steps.Obstacle, force bool) {
	finding := obstacle.Finding
	switch {
	case obstacle.Effect == steps.EndsPodsEarly:
		finding.Message += ". A group's roll waits for those that run at its turn, but not for any that start later"
		p.warn(finding)
	case !obstacle.Forcible():
		p.block(finding)
	case force:
		finding.Message += ". Since the roll is forced, EKS removes those pods after 15 minutes"
		p.warn(finding)
	default:
		finding.Remedy += ", or force the roll; otherwise it fails after 15 minutes"
		p.block(finding)
	}
}

func (p *planner) nodesOfGroup(name string) []k8s.Node {
	return slices.DeleteFunc(slices.Clone(p.cluster.Nodes), func(node k8s.Node) bool { return node.Group() != name || node.Deleting })
}

// evictedFrom lists the pods of those nodes that a controller has to start again elsewhere.
func (p *planner) evictedFrom(nodes []k8s.Node) []*k8s.Pod {
	_, evicted := p.podsOn(waveNumbers([][]k8s.Node{nodes}))
	return evicted
}

// convoxRuns reports whether the rack's Convox API is up.
func (p *planner) convoxRuns() bool {
	return slices.ContainsFunc(p.cluster.Workloads, func(w k8s.Workload) bool {
		return w.Kind == "Deployment" && w.Namespace == p.Rack.Cluster+"-system" && w.Name == "api" && w.PodLabels["system"] == "convox" && w.Available > 0
	})
}

// budgetsMovedByConvox names the budgets that allow no eviction, and that hold no drain for long since
// Convox restarts their pods. Those on other nodes count too, as one group's roll may move them to the next.
func (p *planner) budgetsMovedByConvox() []string {
	if !p.convoxRuns() {
		return nil
	}
	names := map[string]bool{}
	for _, budgets := range p.budgetsOf(slices.DeleteFunc(p.evictedFrom(p.cluster.Nodes), func(pod *k8s.Pod) bool { return !restartedByConvox(pod) })) {
		for _, budget := range budgets {
			if budget.Allowed == 0 {
				names[budget.Namespace+"/"+budget.Name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// checkRollFits judges whether the group's pods have a place among its new nodes and the rest of the cluster.
func (p *planner) checkRollFits(group rack.GroupView, budgets map[*k8s.Pod][]*k8s.DisruptionBudget, force bool) {
	nodes := p.nodesOfGroup(group.Name)
	evicted := p.evictedFrom(nodes)
	if terminatesFirst(group) && len(nodes) > 0 {
		p.warn(rack.Finding{
			Code: "no_surge", Resource: groupResource(group.Name), Remedy: useDefaultStrategy,
			Message: fmt.Sprintf("node group %s has the update strategy MINIMAL, so it runs %d of its %s until each new node has joined",
				group.Name, max(0, len(nodes)-rollPace(group)), wording.Count(len(nodes), "node")),
		})
	}
	if len(evicted) == 0 {
		return
	}
	without := p.remaining([][]k8s.Node{nodes})
	without.Growth = slices.DeleteFunc(without.Growth, func(growth fit.Growth) bool { return growth.Group.Name == group.Name })
	with := without
	with.Growth = append(slices.Clone(without.Growth), fit.Growth{Group: group, Model: group.NodeGroup, Nodes: group.Running() + surgeOf(group)})

	verdicts := fit.Judge(with, evicted)
	for i := range verdicts {
		if verdicts[i].Outcome == fit.Skewed { // emptied nodes do not count for long, since EKS terminates them as it goes
			verdicts[i].Outcome = fit.Doubtful
		}
	}
	warnings := len(p.plan.Warnings)
	p.reportVerdicts(verdicts)
	for i := warnings; i < len(p.plan.Warnings); i++ {
		p.plan.Warnings[i].Remedy = "make room first, since EKS does not wait for a pod's replacement unless a PodDisruptionBudget holds it"
	}
	if terminatesFirst(group) && len(nodes) <= rollPace(group) {
		p.reportStranded(group, fit.Judge(without, evicted), budgets, force)
	}
}

const useDefaultStrategy = "set the group's update strategy to DEFAULT in EKS, which starts the new nodes first"

// reportStranded is for a group that loses all its nodes before it gets one, and the pods that have no other place meanwhile.
func (p *planner) reportStranded(group rack.GroupView, verdicts []fit.Verdict, budgets map[*k8s.Pod][]*k8s.DisruptionBudget, force bool) {
	var stranded []*k8s.Pod
	unreplaced := map[*k8s.DisruptionBudget]int{}
	for _, verdict := range verdicts {
		if certain(verdict) {
			stranded = append(stranded, verdict.Pods...)
		}
	}
	for _, pod := range stranded {
		for _, budget := range budgets[pod] {
			unreplaced[budget]++
		}
	}
	reportPods(p.warn, stranded, rack.Finding{
		Code: "workload_down", Resource: groupResource(group.Name), Remedy: useDefaultStrategy,
		Message: "these pods have nowhere to run from when EKS drains node group " + group.Name + " until its first new node has joined",
	}, func(*k8s.Pod) bool { return true })
	reportPods(func(finding rack.Finding) {
		p.reportObstacle(steps.Obstacle{Finding: finding, Effect: steps.FailsRoll}, force)
	}, stranded, rack.Finding{
		Code: "drain_held", Resource: groupResource(group.Name), Remedy: useDefaultStrategy,
		Message: "EKS cannot drain node group " + group.Name + ", since a PodDisruptionBudget will wait for replacements of these pods, which have nowhere to run",
	}, func(pod *k8s.Pod) bool {
		return slices.ContainsFunc(budgets[pod], func(budget *k8s.DisruptionBudget) bool { return unreplaced[budget] > budget.Allowed })
	})
}
