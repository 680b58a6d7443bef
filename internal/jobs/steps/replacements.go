package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// workload is an owner of a wave's pods: how it stood before the wave, and how it stands now.
type workload struct {
	*Moving
	ready                 int
	starting, unscheduled []k8s.Pod
	// inMotion means that pods of it are leaving, or that their replacements are not Ready yet.
	inMotion bool
}

// readWorkloads reads how the wave's workloads stand, with one list for each namespace. It first
// records those that own one of the pods and are new to the wave.
func (d drainer) readWorkloads(ctx context.Context, pods []k8s.Pod) ([]*workload, error) {
	moving := slices.Clone(d.Moving)
	for _, pod := range pods {
		if pod.Owner != (k8s.Owner{}) && !slices.ContainsFunc(moving, func(m Moving) bool { return m.Owns(pod) }) {
			moving = append(moving, Moving{Namespace: pod.Namespace, Owner: pod.Owner})
		}
	}
	workloads := make([]*workload, len(moving))
	for i := range moving {
		w := &workload{Moving: &moving[i]}
		neighbours, err := d.podsIn(ctx, w.Namespace)
		if err != nil {
			return nil, err
		}
		w.count(neighbours)
		if i >= len(d.Moving) {
			w.setBaseline(d.AlreadyPending)
		}
		workloads[i] = w
	}
	d.Moving = moving
	return workloads, nil
}

// podsIn lists a namespace's pods, once in each pass over a wave.
func (t *Turn) podsIn(ctx context.Context, namespace string) ([]k8s.Pod, error) {
	if pods, read := t.pods[namespace]; read {
		return pods, nil
	}
	pods, err := t.Kube.Pods(ctx, namespace)
	if err != nil {
		return nil, err
	}
	if t.pods == nil {
		t.pods = map[string][]k8s.Pod{}
	}
	t.pods[namespace] = pods
	return pods, nil
}

func namespacesOf(workloads []Moving) []string {
	names := make([]string, len(workloads))
	for i, moving := range workloads {
		names[i] = moving.Namespace
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (w *workload) count(pods []k8s.Pod) {
	for _, pod := range pods {
		switch {
		case !w.Owns(pod) || pod.Finished || pod.Deleting:
		case pod.Node == "":
			w.unscheduled = append(w.unscheduled, pod)
		case pod.Ready:
			w.ready++
		default:
			w.starting = append(w.starting, pod)
		}
	}
}

// setBaseline records what the wave has to bring the workload back to. Pods that were Pending
// before the apply, and run only because old and new nodes stand side by side, do not count.
func (w *workload) setBaseline(alreadyPending []Moving) {
	w.Ready, w.Unscheduled = w.ready, len(w.unscheduled)
	for _, before := range alreadyPending {
		if before.Namespace != w.Namespace || before.Owner != w.Owner {
			continue
		}
		w.Ready, w.Unscheduled = min(w.Ready, before.Ready), max(w.Unscheduled, before.Unscheduled)
	}
}

// awaitReplacements lists the workloads that are worse off than before the wave. emptied says that
// the wave's nodes have no pod left to move.
func (d drainer) awaitReplacements(ctx context.Context, workloads []*workload, emptied bool) ([]hold, error) {
	var holds []hold
	for _, w := range workloads {
		if !slices.ContainsFunc(w.unscheduled, func(pod k8s.Pod) bool { return pod.Name == w.Stranded }) {
			w.Stranded = ""
		}
		var waiting hold
		var err error
		switch {
		case len(w.unscheduled) > w.Unscheduled:
			// Empty nodes count in a spread, so in an undo it is their deletion that makes room.
			if d.undoing() && emptied && heldBySpread(w.unscheduled[0]) {
				continue
			}
			waiting, err = d.awaitNode(ctx, w)
		case w.ready >= w.Ready:
			continue
		case len(w.starting) > 0:
			pod := w.starting[0]
			reason := fmt.Sprintf("pod %s of %s is not Ready: %s", pod.ID(), w.Moving, pod.Waiting)
			waiting = hold{key: fmt.Sprint("starting ", w.Moving, " ", firstWord(pod.Waiting)), reason: reason, patience: startingPolls}
		default:
			var owed bool
			if owed, err = d.owesPods(ctx, w); err == nil && !owed {
				continue
			}
			waiting = hold{key: fmt.Sprint("missing ", w.Moving), reason: fmt.Sprint(w.Moving, " has not replaced its evicted pods"), patience: leavingPolls}
		}
		if err != nil {
			return nil, err
		}
		w.inMotion, holds = true, append(holds, waiting)
	}
	return holds, nil
}

// firstWord is the reason's name in one of Kubernetes' explanations, whose details keep changing.
func firstWord(explanation string) string {
	word, _, _ := strings.Cut(explanation, " ")
	return word
}

func heldBySpread(pod k8s.Pod) bool {
	return strings.Contains(pod.Waiting, "topology spread constraints")
}

// awaitNode is the wait for a replacement that has no node. It fails once that has lasted too long.
func (d drainer) awaitNode(ctx context.Context, w *workload) (hold, error) {
	const (
		// After a node has come, the scheduler gets this share of the wait to use it.
		graceShare = 6
		// Nodes that are always on their way, and never take the pod, stretch the wait this many times at most.
		longest = 5
	)
	pod := w.unscheduled[0]
	if w.Stranded == "" {
		w.Stranded, w.StrandedSince = pod.Name, d.Now
	}
	waited, limit := d.Now.Sub(w.StrandedSince), d.Waits.Unschedulable
	booting := func() bool { return d.Now.Sub(d.NodeSeen) < limit/graceShare }
	if d.eksPollDue() || waited >= limit && !booting() {
		coming, err := d.nodeOnItsWay(ctx, pod)
		if err != nil {
			return hold{}, err
		}
		if coming {
			d.NodeSeen = d.Now
		}
	}
	reason := fmt.Sprintf("pod %s of %s is Pending: %s", pod.ID(), w.Moving, pod.Waiting)
	switch {
	case booting() && waited < longest*limit:
		reason = fmt.Sprintf("pod %s of %s waits for a node that is on its way", pod.ID(), w.Moving)
		return hold{key: fmt.Sprint("booting ", w.Moving), reason: reason, patience: replacementPolls, expected: true}, nil
	case waited >= limit:
		return hold{}, fail(rack.FailureUnschedulable, "an evicted pod has found no node in %s: %s", waited.Round(d.Poll), reason)
	}
	return hold{key: fmt.Sprint("pending ", w.Moving, " ", firstWord(pod.Waiting)), reason: reason, patience: replacementPolls}, nil
}

// nodeOnItsWay reports whether Karpenter or a node group is starting a node that might take the pod.
// For one that a spread holds back, the deletion of other nodes is as good.
func (d drainer) nodeOnItsWay(ctx context.Context, pod k8s.Pod) (bool, error) {
	if heldBySpread(pod) && slices.ContainsFunc(d.otherUndos(), func(other rack.Step) bool { return StateOf[Draining](other).Drain.Drained }) {
		return true, nil
	}
	claims, err := d.Kube.NodeClaims(ctx, "")
	booting := slices.ContainsFunc(claims, func(claim k8s.NodeClaim) bool {
		return claim.Booting && !slices.Contains(d.Pools, claim.Pool)
	})
	if err != nil || booting {
		return booting, err
	}
	groups, err := d.AWS.Groups(ctx)
	if err != nil {
		return false, err
	}
	nodes, err := d.Kube.Nodes(ctx, k8s.LabelNodeGroup)
	joined, unsuitable := map[string]int{}, map[string]bool{}
	for _, node := range nodes {
		joined[node.Group()]++
		if node.Usable() {
			unsuitable[node.Group()] = !admits(node, pod)
		}
	}
	return slices.ContainsFunc(groups, func(group rack.NodeGroup) bool {
		launching := len(group.Issues) == 0 && group.Status != rack.GroupDeleting && group.Sizes.Desired > joined[group.Name]
		return launching && !unsuitable[group.Name] && !slices.Contains(d.Groups, group.Name)
	}), err
}

// admits reports whether the labels and taints of the node allow the pod.
func admits(node k8s.Node, pod k8s.Pod) bool {
	kube := node.Kube()
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: pod.NodeSpec()}).Match(kube) // the scheduler too takes an error for no match
	return matches && foresight.Untolerated(kube.Spec.Taints, pod.Tolerations) == ""
}

// owesPods distinguishes a workload that has yet to replace its pods from one that has shrunk or finished.
func (t *Turn) owesPods(ctx context.Context, w *workload) (bool, error) {
	if kind := w.Owner.Kind; kind != "Deployment" && kind != "StatefulSet" {
		return !t.lasted(replacementPolls), nil
	}
	if t.workloads == nil {
		var err error
		if t.workloads, err = t.Kube.Workloads(ctx); err != nil {
			return false, err
		}
	}
	return slices.ContainsFunc(t.workloads, func(live k8s.Workload) bool {
		return live.Namespace == w.Namespace && live.Kind == w.Owner.Kind && live.Name == w.Owner.Name && live.Replicas > w.ready
	}), nil
}
