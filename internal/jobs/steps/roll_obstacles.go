package steps

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Obstacle is a reason not to have EKS drain a group now.
type Obstacle struct {
	rack.Finding
	Effect Effect
}

// Effect is what an Obstacle would do to a roll.
type Effect int

// The effects.
const (
	// LosesPods means that EKS would delete pods that nothing starts again.
	LosesPods Effect = iota
	// EndsPodsEarly means that EKS would delete pods that are yet to finish by themselves.
	EndsPodsEarly
	// FailsRoll means that EKS would give up after 15 minutes, unless it is forced.
	FailsRoll
	// FailsRollForNow is FailsRoll until some pods become Ready.
	FailsRollForNow
)

// Forcible reports whether a forced roll gets past the obstacle.
func (o Obstacle) Forcible() bool { return o.Effect == FailsRoll || o.Effect == FailsRollForNow }

// Obstacles lists what stands in the way of EKS's drain of those nodes. The planner and the step both ask.
func (r RollGroup) Obstacles(nodes []k8s.Node, pods []k8s.Pod, budgets []k8s.DisruptionBudget) (found []Obstacle) {
	rolled := map[string]bool{}
	for _, node := range nodes {
		rolled[node.Name] = true
	}
	inNamespace := map[string][]k8s.DisruptionBudget{}
	for _, budget := range budgets {
		inNamespace[budget.Namespace] = append(inNamespace[budget.Namespace], budget)
	}

	var unmanaged, unfinished, inTwoBudgets, ignoreCordon []string
	held := map[Effect]map[string]string{FailsRoll: {}, FailsRollForNow: {}} // one pod for each budget
	for _, pod := range pods {
		if !rolled[pod.Node] || !pod.Evictable() || pod.Deleting {
			continue
		}
		where := pod.ID() + " on node " + pod.Node
		switch bare := pod.Owner == (k8s.Owner{}); {
		case bare && pod.Ends:
			unfinished = append(unfinished, where)
			continue
		case bare:
			unmanaged = append(unmanaged, where)
		case pod.IgnoresCordon:
			ignoreCordon = append(ignoreCordon, where)
		}
		covering := slices.DeleteFunc(slices.Clone(inNamespace[pod.Namespace]), func(b k8s.DisruptionBudget) bool { return !b.Selects(pod.Labels) })
		if len(covering) > 1 {
			inTwoBudgets = append(inTwoBudgets, fmt.Sprintf("%s (%s and %s)", where, covering[0].Name, covering[1].Name))
		}
		for _, budget := range covering {
			switch name := budget.Namespace + "/" + budget.Name; {
			case budget.Allowed > 0 || slices.Contains(r.MovedByConvox, name):
			case budget.MustStay() >= budget.ExpectedPods:
				held[FailsRoll][name] = where
			default:
				held[FailsRollForNow][name] = where
			}
		}
	}
	holding := func(effect Effect) (list []string) {
		for _, name := range slices.Sorted(maps.Keys(held[effect])) {
			list = append(list, fmt.Sprintf("%s (pod %s)", name, held[effect][name]))
		}
		return list
	}

	add := func(effect Effect, code, message, remedy string, culprits []string) {
		if len(culprits) > 0 {
			found = append(found, Obstacle{rack.Finding{Code: code, Message: message + ": " + wording.Some(culprits), Remedy: remedy}, effect})
		}
	}
	add(LosesPods, "unmanaged_pod", "EKS would delete pods that have no controller", "delete them, or give them a controller", unmanaged)
	add(FailsRoll, "pod_in_two_budgets", "Kubernetes evicts no pod that has more than one PodDisruptionBudget", "leave one budget on each", inTwoBudgets)
	add(FailsRoll, "ignores_cordon", "EKS cannot empty a node while pods that tolerate every taint keep landing on it", "narrow their tolerations", ignoreCordon)
	add(FailsRoll, "drain_held", "EKS cannot drain past a PodDisruptionBudget that allows no eviction", "add replicas or loosen the budget", holding(FailsRoll))
	add(FailsRollForNow, "drain_held", "EKS cannot drain past a PodDisruptionBudget that allows no eviction while some of its pods are not Ready",
		"wait until they are Ready, or loosen the budget", holding(FailsRollForNow))
	add(EndsPodsEarly, "waits_for_pod", "EKS would delete pods, such as builds, that have not finished",
		"delete any that will not finish before the apply's deadline", unfinished)
	return found
}

// readObstacles is Obstacles for the cluster as it is now.
func (r RollGroup) readObstacles(ctx context.Context, t *Turn, nodes []k8s.Node) ([]Obstacle, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	pods, err := t.Kube.Pods(ctx, "")
	if err != nil {
		return nil, err
	}
	budgets, err := t.Kube.DisruptionBudgets(ctx, "")
	return r.Obstacles(nodes, pods, budgets), err
}
