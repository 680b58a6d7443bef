package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// checkDrains looks for what the plan's drains would lose, or could not move.
func (p *planner) checkDrains() {
	drained := map[string]bool{}
	for _, step := range p.plan.Steps {
		for _, node := range p.cluster.Nodes {
			if step.Kind == rack.StepDrain && step.Drain.Holds(node) {
				drained[node.Name] = true
			}
		}
	}
	pods := slices.DeleteFunc(slices.Clone(p.cluster.Pods), func(pod rack.Pod) bool { return !drained[pod.Node] || !pod.Evictable() || pod.Deleting })
	if len(pods) == 0 {
		return
	}
	homes := p.homes(drained)

	// check reports the pods that have a trait, at the end of the message.
	check := func(report func(rack.Finding), finding rack.Finding, has func(rack.Pod) bool) {
		var found []string
		for _, pod := range pods {
			if has(pod) {
				found = append(found, pod.ID())
			}
		}
		if len(found) > 0 {
			finding.Message += ": " + some(found)
			report(finding)
		}
	}
	check(p.block, rack.Finding{
		Code: "unmanaged_pod", Message: "the drain would lose pods that have no controller", Remedy: "let them finish, or delete them",
	}, func(pod rack.Pod) bool { return pod.Owner == rack.Owner{} })
	check(p.block, rack.Finding{
		Code: "pod_pinned", Message: "the drain would strand pods whose node selector matches no group or pool that remains",
		Remedy: "change their selector, or scale them to zero",
	}, func(pod rack.Pod) bool {
		return !slices.ContainsFunc(homes, func(h home) bool { return h.suits(pod) })
	})
	check(p.block, rack.Finding{
		Code: "pod_in_two_budgets", Message: "Kubernetes evicts no pod that has more than one PodDisruptionBudget", Remedy: "leave one budget on each",
	}, func(pod rack.Pod) bool { return len(p.budgetsOf(pod)) > 1 })
	check(p.warn, rack.Finding{Code: "empty_dir", Message: "the drain loses the emptyDir data of these pods"},
		func(pod rack.Pod) bool { return pod.EmptyDir })
	check(p.warn, rack.Finding{Code: "do_not_disrupt_evicted", Message: "the drain evicts these pods although they have karpenter.sh/do-not-disrupt"},
		func(pod rack.Pod) bool { return pod.Annotations["karpenter.sh/do-not-disrupt"] == "true" })
	check(p.warn, rack.Finding{
		Code: "ignores_cordon", Message: "these pods tolerate a cordon, and the drain fails if they keep landing on drained nodes",
		Remedy: "narrow their tolerations",
	}, func(pod rack.Pod) bool { return pod.IgnoresCordon })

	var held []string
	for _, pod := range pods {
		for _, budget := range p.budgetsOf(pod) {
			if name := budget.Namespace + "/" + budget.Name; budget.Allowed == 0 && !slices.Contains(held, name) {
				held = append(held, name)
			}
		}
	}
	if len(held) > 0 {
		p.warn(rack.Finding{
			Code:    "drain_held",
			Message: fmt.Sprintf("the drain will wait on a PodDisruptionBudget that allows no eviction now: %s", some(held)),
			Remedy:  "add replicas or loosen the budget before the apply's deadline",
		})
	}
}

func (p *planner) budgetsOf(pod rack.Pod) (budgets []rack.DisruptionBudget) {
	for _, budget := range p.cluster.DisruptionBudgets {
		if budget.Covers(pod.Namespace, pod.Labels) {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}

// home is a node, group or pool that will be there after the change.
type home struct {
	labels map[string]string
	pool   *rack.Object // whose requirements may add labels
}

// homes lists where the pods of the drained nodes could go.
func (p *planner) homes(drained map[string]bool) []home {
	var homes []home
	group := func(name string, labels ...map[string]string) {
		all := map[string]string{}
		for _, more := range labels {
			maps.Copy(all, more)
		}
		all[rack.LabelNodeGroup] = name
		homes = append(homes, home{labels: all})
	}
	// A group's nodes may have labels from its user data that EKS does not list.
	ofNodes := map[string]map[string]string{}
	for _, node := range p.cluster.Nodes {
		ofNodes[node.Group()] = node.Labels
		if !drained[node.Name] {
			homes = append(homes, home{labels: node.Labels})
		}
	}
	for _, live := range p.cluster.Groups {
		if !slices.Contains(p.drained, live.Name) {
			group(live.Name, live.Labels)
		}
	}
	for _, step := range p.plan.Steps {
		if made := step.NewGroup; made != nil && made.Replaces != "" {
			group(made.Group.Name, ofNodes[made.Replaces], made.Group.Labels)
		} else if made != nil {
			group(made.Group.Name, made.Group.Labels)
		}
	}
	for _, pool := range slices.Concat(p.render(p.After.Values), p.cluster.Objects) {
		removed := slices.Contains(p.drainedPools, pool.Name)
		if pool.Kind == rack.KindNodePool && !removed {
			homes = append(homes, home{pool.NodeLabels(), &pool})
		}
	}
	return homes
}

// suits judges only the labels that people choose. Those that describe a machine are the scheduler's to judge.
func (h home) suits(pod rack.Pod) bool {
	for key, value := range pod.NodeSelector {
		domain, _, _ := strings.Cut(key, "/")
		machine := key == "karpenter.sh/capacity-type" || domain == "eks.amazonaws.com" && key != rack.LabelNodeGroup ||
			strings.HasSuffix(domain, "kubernetes.io") || strings.HasSuffix(domain, "k8s.aws")
		if !machine && h.labels[key] != value && (h.pool == nil || !h.pool.Requires(key) || !h.pool.Allows(key, value)) {
			return false
		}
	}
	return true
}
