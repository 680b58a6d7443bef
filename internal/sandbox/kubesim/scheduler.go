package kubesim

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
)

// unscheduled lists the pods that wait for a node.
func (p *pass) unscheduled() []*corev1.Pod {
	return slices.DeleteFunc(all[*corev1.Pod](p, pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" || deleting(pod) || finished(pod) })
}

// evictablePods lists, for each node, the pods that a drain would have to move.
func (p *pass) evictablePods() map[string][]string {
	byNode := map[string][]string{}
	for _, o := range all[*corev1.Pod](p, pods) {
		if pod := kubewire.PodOf(o); pod.Node != "" && pod.Evictable() {
			byNode[pod.Node] = append(byNode[pod.Node], pod.ID())
		}
	}
	return byNode
}

// runScheduler binds each waiting pod to the emptiest node that will take it.
func (p *pass) runScheduler() {
	waiting := p.unscheduled()
	if len(waiting) == 0 {
		return
	}
	candidates, load := all[*corev1.Node](p, nodes), p.evictablePods()
	for _, pod := range waiting {
		best, refusals := "", map[string]int{}
		for _, node := range candidates {
			if why := p.refusal(pod, node, len(load[node.Name])); why != "" {
				refusals[why]++
			} else if best == "" || len(load[node.Name]) < len(load[best]) {
				best = node.Name
			}
		}
		if best == "" {
			p.setPodStatus(pod, corev1.PodPending, nil, corev1.PodCondition{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: explain(len(candidates), refusals),
			})
			continue
		}
		load[best] = append(load[best], key(pod))
		p.write(pods, pod, func() error { return p.api.bind(pod, best) })
	}
}

// refusal is why a node will not take a pod now, in the scheduler's words, or empty if it will.
func (p *pass) refusal(pod *corev1.Pod, node *corev1.Node, load int) string {
	switch why := misfit(pod, node); {
	case node.Spec.Unschedulable && !tolerates(pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}):
		return "node(s) were unschedulable"
	case !nodeReady(node):
		return untolerated(corev1.Taint{Key: corev1.TaintNodeNotReady})
	case why == "" && load >= p.podsPerNode:
		return "Too many pods"
	default:
		return why
	}
}

// misfit is why a node's taints or labels rule a pod out, or empty if they do not.
func misfit(pod *corev1.Pod, node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint) {
			return untolerated(taint)
		}
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	return ""
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return kubewire.TolerationOf(t).Tolerates(k8s.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
	})
}

func untolerated(taint corev1.Taint) string {
	return fmt.Sprintf("node(s) had untolerated taint {%s: %s}", taint.Key, taint.Value)
}

func explain(nodeCount int, refusals map[string]int) string {
	if nodeCount == 0 {
		return "no nodes available to schedule pods"
	}
	var parts []string
	for why, count := range refusals {
		parts = append(parts, fmt.Sprintf("%d %s", count, why))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", nodeCount, strings.Join(parts, ", "))
}
