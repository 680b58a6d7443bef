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

// wavesWith lists the waves of the plan's drain, and then those of a trim.
func (p *planner) wavesWith(trim steps.TrimGroups) [][]k8s.Node {
	return append(p.drain().Waves(p.cluster.Nodes), trim.Waves(p.cluster.Nodes)...)
}

// waveNumbers has the wave of each node, from 1.
func waveNumbers(waves [][]k8s.Node) map[string]int {
	waveOf := map[string]int{}
	for i, wave := range waves {
		for _, node := range wave {
			waveOf[node.Name] = i + 1
		}
	}
	return waveOf
}

// podsOn lists the pods that have to leave the nodes of the waves: those with no controller, and the others.
func (p *planner) podsOn(waveOf map[string]int) (bare, evicted []*k8s.Pod) {
	for i := range p.cluster.Pods {
		switch pod := &p.cluster.Pods[i]; {
		case waveOf[pod.Node] == 0 || !pod.Evictable() || pod.Deleting:
		case pod.Owner == k8s.Owner{}:
			bare = append(bare, pod)
		default:
			evicted = append(evicted, pod)
		}
	}
	return bare, evicted
}

// checkDrains reports what the plan's drains would lose, or could not move.
func (p *planner) checkDrains() {
	waves := p.wavesWith(p.trim)
	waveOf := waveNumbers(waves)
	bare, evicted := p.podsOn(waveOf)
	for _, pod := range evicted {
		p.plan.PodsMoved = append(p.plan.PodsMoved, pod.ID())
	}

	reportPods(p.block, bare, rack.Finding{
		Code: "unmanaged_pod", Message: "the drain would lose pods that have no controller", Remedy: "delete them, or give them a controller",
	}, func(pod *k8s.Pod) bool { return !pod.Ends })
	reportPods(p.warn, bare, rack.Finding{
		Code: "waits_for_pod", Message: "the drain will wait for these pods, such as builds, to finish",
		Remedy: "delete any that will not finish before the apply's deadline",
	}, func(pod *k8s.Pod) bool { return pod.Ends })
	if len(evicted) == 0 {
		return
	}

	verdicts := fit.Judge(p.remaining(waves), evicted)
	if slices.ContainsFunc(verdicts, certain) {
		p.blockTrimWithoutRoom()
	}
	p.reportVerdicts(verdicts)
	budgets := p.budgetsOf(evicted)
	reportPods(p.block, evicted, rack.Finding{
		Code: "pod_in_two_budgets", Message: "Kubernetes evicts no pod that has more than one PodDisruptionBudget", Remedy: "leave one budget on each",
	}, func(pod *k8s.Pod) bool { return len(budgets[pod]) > 1 })
	reportPods(p.warn, evicted, rack.Finding{Code: "empty_dir", Message: "the drain loses the emptyDir data of these pods"},
		func(pod *k8s.Pod) bool { return pod.EmptyDir })
	reportPods(p.warn, evicted, rack.Finding{Code: "do_not_disrupt_evicted", Message: "the drain evicts these pods although they have karpenter.sh/do-not-disrupt"},
		func(pod *k8s.Pod) bool { return pod.Annotations["karpenter.sh/do-not-disrupt"] == "true" })
	reportPods(p.warn, evicted, rack.Finding{
		Code: "ignores_cordon", Message: "these pods tolerate a cordon, and the drain fails if they keep landing on drained nodes",
		Remedy: "narrow their tolerations",
	}, func(pod *k8s.Pod) bool { return pod.IgnoresCordon })
	p.checkHeld(evicted, budgets)
	p.checkOutages(evicted, budgets, waveOf)
	p.checkJobs(evicted)
}

// reportPods reports the pods that have a trait, at the end of the message.
func reportPods(report func(rack.Finding), pods []*k8s.Pod, finding rack.Finding, has func(*k8s.Pod) bool) {
	var found []string
	for _, pod := range pods {
		if has(pod) {
			found = append(found, pod.ID())
		}
	}
	if len(found) > 0 {
		finding.Message += ": " + wording.Some(found)
		report(finding)
	}
}

// verdictFindings has the code and the remedy of each outcome.
var verdictFindings = map[fit.Outcome]rack.Finding{
	fit.Pinned:   {Code: "pod_pinned", Remedy: "change its node selector, affinity or tolerations, or scale it to zero"},
	fit.NoRoom:   {Code: "pod_no_room", Remedy: "first add nodes or a pool that can take it, raise the pool's limits, or lower its requests or replicas"},
	fit.Skewed:   {Code: "pod_spread", Remedy: "set nodeTaintsPolicy: Honor on the constraint, or add nodes first"},
	fit.Crowded:  {Code: "pod_spread", Remedy: "add nodes first, lower its replicas, or relax that rule"},
	fit.Doubtful: {Code: "pod_may_not_fit", Remedy: "make room first; the apply rolls back if a replacement stays unschedulable"},
}

// reportVerdicts makes one finding for each reason. After the first few of an outcome, the rest share one.
func (p *planner) reportVerdicts(verdicts []fit.Verdict) {
	const mostReasons = 8
	type cause struct {
		outcome fit.Outcome
		reason  string
	}
	var causes []cause
	pods, reasons := map[cause][]string{}, map[fit.Outcome]int{}
	for _, verdict := range verdicts {
		c := cause{verdict.Outcome, verdict.Reason}
		if pods[c] == nil {
			if reasons[c.outcome]++; reasons[c.outcome] > mostReasons {
				c.reason = "the reasons are like those above"
			}
		}
		if pods[c] == nil {
			causes = append(causes, c)
		}
		first := verdict.Pods[0]
		name := fmt.Sprintf("%s of %s %s", first.ID(), first.Owner.Kind, first.Owner.Name)
		if len(verdict.Pods) > 1 {
			name += fmt.Sprintf(" (and %d like it)", len(verdict.Pods)-1)
		}
		pods[c] = append(pods[c], name)
	}
	for _, c := range causes {
		finding, report, verb := verdictFindings[c.outcome], p.block, "would"
		if c.outcome == fit.Doubtful {
			report, verb = p.warn, "may"
		}
		finding.Message = fmt.Sprintf("the drain %s leave no place for pod %s: %s", verb, wording.Some(pods[c]), c.reason)
		report(finding)
	}
}

// budgetsOf finds the PodDisruptionBudgets that cover each pod.
func (p *planner) budgetsOf(pods []*k8s.Pod) map[*k8s.Pod][]*k8s.DisruptionBudget {
	inNamespace := map[string][]*k8s.DisruptionBudget{}
	for i, budget := range p.cluster.DisruptionBudgets {
		inNamespace[budget.Namespace] = append(inNamespace[budget.Namespace], &p.cluster.DisruptionBudgets[i])
	}
	covering := make(map[*k8s.Pod][]*k8s.DisruptionBudget, len(pods))
	for i, pod := range pods {
		// Pods are sorted by name, so replicas follow each other.
		if i > 0 && pods[i-1].Namespace == pod.Namespace && maps.Equal(pods[i-1].Labels, pod.Labels) {
			covering[pod] = covering[pods[i-1]]
			continue
		}
		for _, budget := range inNamespace[pod.Namespace] {
			if budget.Selects(pod.Labels) {
				covering[pod] = append(covering[pod], budget)
			}
		}
	}
	return covering
}
