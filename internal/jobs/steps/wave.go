package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

const (
	// stallPolls is how long a wave may take before an event says what holds it up.
	stallPolls = 5
	// replacementPolls is the same for pods that are starting. It is also how long a controller
	// whose wishes we cannot read gets to replace a pod.
	replacementPolls = 30
	// leavingPolls is the same for pods that are stopping, which by default may take 30 seconds.
	leavingPolls = 60
)

// hold is one thing that a wave waits for. Once the wave has lasted its patience, in polls, it is
// worth one event for each key.
type hold struct {
	key, reason string
	patience    int
}

// firstWord is the reason's name in one of Kubernetes' explanations, whose details keep changing.
func firstWord(explanation string) string {
	word, _, _ := strings.Cut(explanation, " ")
	return word
}

// runWave evicts the pods of the nodes, and reports whether they have gone and been replaced.
func (t *Turn) runWave(ctx context.Context, nodes []rack.Node) (bool, error) {
	pods, err := t.podsToMove(ctx, nodes)
	if err != nil {
		return false, err
	}
	holds, err := t.evict(ctx, pods)
	if err != nil {
		return false, err
	}
	// Asked even while pods remain: a Pending replacement is often why a budget allows no more.
	unreplaced, err := t.awaitReplacements(ctx)
	if holds = append(holds, unreplaced...); err != nil || len(holds) == 0 {
		return err == nil, err
	}

	for _, hold := range holds {
		if t.lasted(hold.patience) {
			t.Tell(hold.key, rack.LevelWarning, "the drain is stalled: %s", hold.reason)
		}
	}
	return t.wait("%s", slices.MinFunc(holds, func(a, b hold) int { return cmp.Compare(a.patience, b.patience) }).reason)
}

func (t *Turn) evict(ctx context.Context, pods []rack.Pod) ([]hold, error) {
	if err := t.noteOwners(ctx, pods); err != nil {
		return nil, err
	}
	var holds []hold
	for _, pod := range pods {
		leaving := hold{"leaving " + pod.ID(), fmt.Sprintf("pod %s has not left node %s yet", pod.ID(), pod.Node), leavingPolls}
		switch {
		case pod.Deleting:
		case pod.Owner == rack.Owner{}:
			reason := fmt.Sprintf("pod %s on node %s has no controller, so rackd waits for it to finish or be deleted", pod.ID(), pod.Node)
			leaving = hold{"bare " + pod.ID(), reason, stallPolls}
		default:
			err := t.write(ctx, func() error { return t.Kube.Evict(ctx, pod) })
			if err == nil {
				err = t.countEviction(pod)
			} else if cloud.Is(err, cloud.Busy) {
				leaving, err = t.refusedEviction(ctx, pod, err)
			}
			if err != nil {
				return nil, err
			}
		}
		holds = append(holds, leaving)
	}
	return holds, nil
}

// countEviction fails when a workload's replacements keep coming back to the nodes of the wave.
func (t *Turn) countEviction(pod rack.Pod) error {
	moving := t.Step.Drain.Moving
	i := slices.IndexFunc(moving, func(workload rack.Moving) bool { return workload.Owns(pod) })
	if i < 0 || !pod.IgnoresCordon {
		return nil
	}
	if moving[i].Evicted++; moving[i].Evicted > (maxReturns+1)*max(1, moving[i].Ready) {
		return keepsReturning(pod)
	}
	return nil
}

func (t *Turn) refusedEviction(ctx context.Context, pod rack.Pod, refusal error) (hold, error) {
	budgets, err := t.Kube.DisruptionBudgets(ctx, pod.Namespace)
	var names []string
	for _, budget := range budgets {
		if budget.Covers(pod.Namespace, pod.Labels) {
			names = append(names, budget.Namespace+"/"+budget.Name)
		}
	}
	why := refusal.Error()
	if len(names) > 0 {
		why = "PodDisruptionBudget " + strings.Join(names, " and ") + " does not allow it"
	}
	return hold{"held " + pod.ID(), fmt.Sprintf("pod %s cannot be evicted from node %s: %s", pod.ID(), pod.Node, why), stallPolls}, err
}

// noteOwners records how each workload stands before the first of its pods is evicted.
func (t *Turn) noteOwners(ctx context.Context, pods []rack.Pod) error {
	drain, neighbours := t.Step.Drain, namespaces{}
	for _, pod := range pods {
		owns := func(workload rack.Moving) bool { return workload.Owns(pod) }
		if pod.Owner == (rack.Owner{}) || slices.ContainsFunc(drain.Moving, owns) || slices.ContainsFunc(drain.Homeless, owns) {
			continue
		}
		moving := rack.Moving{Namespace: pod.Namespace, Owner: pod.Owner}
		now, err := neighbours.standing(ctx, t.Kube, moving)
		if err != nil {
			return err
		}
		moving.Ready, moving.Unscheduled = now.ready, len(now.unscheduled)
		drain.Moving = append(drain.Moving, moving)
	}
	return nil
}

// awaitReplacements lists the workloads that are worse off than before the wave.
func (t *Turn) awaitReplacements(ctx context.Context) ([]hold, error) {
	var holds []hold
	neighbours := namespaces{}
	for _, moving := range t.Step.Drain.Moving {
		now, err := neighbours.standing(ctx, t.Kube, moving)
		if err != nil {
			return nil, err
		}
		workload := fmt.Sprintf("%s %s/%s", moving.Owner.Kind, moving.Namespace, moving.Owner.Name)
		switch {
		case len(now.unscheduled) > moving.Unscheduled:
			pod := now.unscheduled[0]
			reason := fmt.Sprintf("pod %s of %s is Pending: %s", pod.ID(), workload, pod.Waiting)
			holds = append(holds, hold{"pending " + workload + " " + firstWord(pod.Waiting), reason, stallPolls})
		case now.ready >= moving.Ready:
		case len(now.starting) > 0:
			pod := now.starting[0]
			reason := fmt.Sprintf("pod %s of %s is not Ready: %s", pod.ID(), workload, pod.Waiting)
			holds = append(holds, hold{"starting " + workload + " " + firstWord(pod.Waiting), reason, replacementPolls})
		default:
			owed, err := t.owesPods(ctx, moving, now.ready)
			if err != nil {
				return nil, err
			}
			if owed {
				holds = append(holds, hold{"missing " + workload, workload + " has not replaced its evicted pods", replacementPolls})
			}
		}
	}
	return holds, nil
}

// owesPods tells a workload that has yet to replace its pods from one that has shrunk or finished.
func (t *Turn) owesPods(ctx context.Context, moving rack.Moving, ready int) (bool, error) {
	if kind := moving.Owner.Kind; kind != "Deployment" && kind != "StatefulSet" {
		return !t.lasted(replacementPolls), nil
	}
	workloads, err := t.Kube.Workloads(ctx)
	return slices.ContainsFunc(workloads, func(w rack.Workload) bool {
		return w.Namespace == moving.Namespace && w.Kind == moving.Owner.Kind && w.Name == moving.Owner.Name && w.Replicas > ready
	}), err
}

// standing is how a workload's pods are doing.
type standing struct {
	ready                 int
	starting, unscheduled []rack.Pod
}

// namespaces holds the pods of each namespace, read once.
type namespaces map[string][]rack.Pod

func (n namespaces) standing(ctx context.Context, kube cloud.Kube, of rack.Moving) (standing, error) {
	pods, read := n[of.Namespace]
	if !read {
		var err error
		if pods, err = kube.Pods(ctx, of.Namespace); err != nil {
			return standing{}, err
		}
		n[of.Namespace] = pods
	}
	var s standing
	for _, pod := range pods {
		switch {
		case pod.Owner != of.Owner || pod.Deleting || pod.Finished:
		case pod.Node == "":
			s.unscheduled = append(s.unscheduled, pod)
		case pod.Ready:
			s.ready++
		default:
			s.starting = append(s.starting, pod)
		}
	}
	return s, nil
}
