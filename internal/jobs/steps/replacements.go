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
	*rack.Moving
	ready                 int
	starting, unscheduled []k8s.Pod
	// inMotion means that pods of it are leaving, or that their replacements are not Ready yet.
	inMotion bool
}

// readWorkloads reads how the wave's workloads stand, with one list for each namespace. It first
// records those that own one of the pods and are new to the wave.
func (t *Turn) readWorkloads(ctx context.Context, pods []k8s.Pod) ([]*workload, error) {
	drain := t.Step.Drain
	moving := slices.Clone(drain.Moving)
	for _, pod := range pods {
		if pod.Owner != (k8s.Owner{}) && !slices.ContainsFunc(moving, func(m rack.Moving) bool { return m.Owns(pod) }) {
			moving = append(moving, rack.Moving{Namespace: pod.Namespace, Owner: pod.Owner})
		}
	}
	workloads, namespaces := make([]*workload, len(moving)), map[string][]k8s.Pod{}
	for i := range moving {
		w := &workload{Moving: &moving[i]}
		if _, read := namespaces[w.Namespace]; !read {
			var err error
			if namespaces[w.Namespace], err = t.Kube.Pods(ctx, w.Namespace); err != nil {
				return nil, err
			}
		}
		w.count(namespaces[w.Namespace])
		if i >= len(drain.Moving) {
			w.setBaseline(drain.AlreadyPending)
		}
		workloads[i] = w
	}
	drain.Moving = moving
	return workloads, nil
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
func (w *workload) setBaseline(alreadyPending []rack.Moving) {
	w.Ready, w.Unscheduled = w.ready, len(w.unscheduled)
	for _, before := range alreadyPending {
		if before.Namespace != w.Namespace || before.Owner != w.Owner {
			continue
		}
		if before.Unscheduled == 0 { // the first release stored no counts
			before.Unscheduled = w.ready + len(w.starting) + len(w.unscheduled)
		}
		w.Ready, w.Unscheduled = min(w.Ready, before.Ready), max(w.Unscheduled, before.Unscheduled)
	}
}

// awaitReplacements lists the workloads that are worse off than before the wave. emptied says that
// the wave's nodes have no pod left to move.
func (t *Turn) awaitReplacements(ctx context.Context, workloads []*workload, emptied bool) ([]hold, error) {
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
			if t.undoing() && emptied && heldBySpread(w.unscheduled[0]) {
				continue
			}
			waiting, err = t.awaitNode(ctx, w)
		case w.ready >= w.Ready:
			continue
		case len(w.starting) > 0:
			pod := w.starting[0]
			reason := fmt.Sprintf("pod %s of %s is not Ready: %s", pod.ID(), w.Moving, pod.Waiting)
			waiting = hold{key: fmt.Sprint("starting ", w.Moving, " ", firstWord(pod.Waiting)), reason: reason, patience: startingPolls}
		default:
			var owed bool
			if owed, err = t.owesPods(ctx, w); err == nil && !owed {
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
func (t *Turn) awaitNode(ctx context.Context, w *workload) (hold, error) {
	const (
		// After a node has come, the scheduler gets this share of the wait to use it.
		graceShare = 6
		// Nodes that are always on their way, and never take the pod, stretch the wait this many times at most.
		longest = 5
	)
	drain, pod := t.Step.Drain, w.unscheduled[0]
	if w.Stranded == "" {
		w.Stranded, w.StrandedSince = pod.Name, t.Now
	}
	waited, limit := t.Now.Sub(w.StrandedSince), t.Waits.Unschedulable
	booting := func() bool { return t.Now.Sub(drain.NodeSeen) < limit/graceShare }
	if t.mayLook() || waited >= limit && !booting() {
		coming, err := t.nodeOnItsWay(ctx, pod)
		if err != nil {
			return hold{}, err
		}
		if coming {
			drain.NodeSeen = t.Now
		}
	}
	reason := fmt.Sprintf("pod %s of %s is Pending: %s", pod.ID(), w.Moving, pod.Waiting)
	switch {
	case booting() && waited < longest*limit:
		reason = fmt.Sprintf("pod %s of %s waits for a node that is on its way", pod.ID(), w.Moving)
		return hold{key: fmt.Sprint("booting ", w.Moving), reason: reason, patience: replacementPolls, expected: true}, nil
	case waited >= limit:
		return hold{}, fail(rack.FailureUnschedulable, "an evicted pod has found no node in %s: %s", waited.Round(t.Poll), reason)
	}
	return hold{key: fmt.Sprint("pending ", w.Moving, " ", firstWord(pod.Waiting)), reason: reason, patience: replacementPolls}, nil
}

// nodeOnItsWay reports whether Karpenter or a node group is starting a node that might take the pod.
// For one that a spread holds back, the deletion of other nodes is as good.
func (t *Turn) nodeOnItsWay(ctx context.Context, pod k8s.Pod) (bool, error) {
	drain := t.Step.Drain
	if heldBySpread(pod) && slices.ContainsFunc(t.otherUndos(), func(other rack.Step) bool { return other.Drain.Drained }) {
		return true, nil
	}
	claims, err := t.Kube.NodeClaims(ctx, "")
	booting := slices.ContainsFunc(claims, func(claim k8s.NodeClaim) bool {
		return claim.Booting && !slices.Contains(drain.AllPools(), claim.Pool)
	})
	if err != nil || booting {
		return booting, err
	}
	groups, err := t.AWS.Groups(ctx)
	if err != nil {
		return false, err
	}
	nodes, err := t.Kube.Nodes(ctx, k8s.LabelNodeGroup)
	joined, unsuitable := map[string]int{}, map[string]bool{}
	for _, node := range nodes {
		joined[node.Group()]++
		if node.Usable() {
			unsuitable[node.Group()] = !admits(node, pod)
		}
	}
	return slices.ContainsFunc(groups, func(group rack.NodeGroup) bool {
		launching := len(group.Issues) == 0 && group.Status != rack.GroupDeleting && group.Sizes.Desired > joined[group.Name]
		return launching && !unsuitable[group.Name] && !slices.Contains(drain.Groups, group.Name)
	}), err
}

// admits reports whether the labels and taints of the node allow the pod.
func admits(node k8s.Node, pod k8s.Pod) bool {
	kube := node.Kube()
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: pod.NodeSpec()}).Match(kube) // the scheduler too takes an error for no match
	return matches && foresight.Untolerated(kube.Spec.Taints, pod.Tolerations) == ""
}

// owesPods tells a workload that has yet to replace its pods from one that has shrunk or finished.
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
