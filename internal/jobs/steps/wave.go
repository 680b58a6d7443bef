package steps

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// How many polls a wave may go without progress before an event says what holds it up.
const (
	// refusedPolls is for an eviction that is refused while nothing else is under way.
	refusedPolls = 5
	// replacementPolls is for a pod that has no node. It is also how long a controller whose desired
	// replica count is unknown gets to replace a pod.
	replacementPolls = 30
	// leavingPolls is for pods that are stopping, which by default may take 30 seconds.
	leavingPolls = 60
	// startingPolls is for pods that are starting, often by pulling their image to a new node.
	startingPolls = 120
)

// hold is one thing that a wave waits for. Once the wave has made no progress for its patience, in
// polls, it is worth one warning for each key.
type hold struct {
	key, reason string
	patience    int
	// expected holds are never a stall.
	expected bool
	// lasting holds may go on for long, so the wave backs off.
	lasting bool
}

func successorHold(unready string) hold {
	return hold{key: "successor", reason: unready, patience: replacementPolls, lasting: true}
}

// runWave evicts the pods of the nodes, and reports whether they have gone and been replaced.
func (d drainer) runWave(ctx context.Context, nodes []k8s.Node) (bool, error) {
	if !d.Due(d.Held) {
		return false, nil
	}
	unready, err := d.unreadySuccessor(ctx, slices.ContainsFunc(nodes, outsideWave))
	if err == nil && unready != "" && d.eksPollDue() {
		_, err = d.unreadySuccessor(ctx, true)
	}
	if err == nil && unready == "" {
		err = d.cordon(ctx, nodes)
	}
	if err != nil {
		return false, err
	}
	pods, err := d.wavePods(ctx, nodes)
	if err != nil {
		return false, err
	}
	workloads, err := d.readWorkloads(ctx, pods)
	if err != nil {
		return false, err
	}
	holds, err := d.awaitReplacements(ctx, workloads, len(pods) == 0)
	if err != nil {
		return false, err
	}
	if unready != "" {
		return d.waitFor(append(holds, successorHold(unready)))
	}
	staying, err := d.evict(ctx, pods, workloads)
	if holds = append(holds, staying...); err != nil || len(holds) == 0 {
		return err == nil, err
	}
	return d.waitFor(holds)
}

// wavePods lists the pods that are still to leave the wave's nodes. Their workloads' namespaces have to be
// read in any case, so while those show such pods, no node is read by itself.
func (d drainer) wavePods(ctx context.Context, nodes []k8s.Node) ([]k8s.Pod, error) {
	var pods []k8s.Pod
	d.pods = nil
	for _, namespace := range namespacesOf(d.Moving) {
		all, err := d.podsIn(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, pod := range all {
			if i := slices.IndexFunc(nodes, func(node k8s.Node) bool { return node.Name == pod.Node }); i >= 0 && hasToMove(pod, nodes[i]) {
				pods = append(pods, pod)
			}
		}
	}
	if len(pods) > 0 {
		return pods, nil
	}
	d.pods = nil // they must not be older than the pods that the nodes show
	return d.podsToMove(ctx, nodes)
}

// waitFor ends a turn of the drain. Any change in what it waits for counts as progress.
func (d drainer) waitFor(holds []hold) (bool, error) {
	keys := crc32.NewIEEE()
	for _, hold := range holds {
		fmt.Fprintln(keys, hold.key)
	}
	if keys.Sum32() != d.Waiting {
		d.madeProgress()
		d.Waiting = keys.Sum32()
	}
	for _, hold := range holds {
		if d.lasted(hold.patience) && !hold.expected {
			d.Emit(hold.key, rack.LevelWarning, "the drain is stalled: %s", hold.reason)
		}
	}
	if slices.ContainsFunc(holds, func(h hold) bool { return h.lasting }) {
		d.BackOff(&d.Held)
	}
	return d.wait("%s", slices.MinFunc(holds, func(a, b hold) int { return cmp.Compare(a.patience, b.patience) }).reason)
}

func (d drainer) madeProgress() {
	d.Waiting, d.Held = 0, rack.Backoff{}
	d.resetClock()
}

// evict asks for each pod to go, and lists what keeps each on its node for now.
func (d drainer) evict(ctx context.Context, pods []k8s.Pod, workloads []*workload) ([]hold, error) {
	var holds []hold
	var refusals refusals
	for _, pod := range pods {
		staying := hold{key: "leaving " + pod.ID(), reason: fmt.Sprintf("pod %s has not left node %s yet", pod.ID(), pod.Node), patience: leavingPolls}
		i := slices.IndexFunc(workloads, func(w *workload) bool { return w.Owns(pod) })
		switch {
		case pod.Deleting:
		case i < 0:
			reason := fmt.Sprintf("pod %s on node %s has no controller, so rackd waits for it to finish or be deleted", pod.ID(), pod.Node)
			staying = hold{key: "bare " + pod.ID(), reason: reason, patience: refusedPolls, expected: true, lasting: true}
			d.Emit(staying.key, rack.LevelNotice, "%s", reason)
		case pod.Ready && workloads[i].ready <= 1 && workloads[i].inMotion:
			reason := fmt.Sprintf("pod %s is the last Ready one of %s, and stays until another is Ready", pod.ID(), workloads[i].Moving)
			staying = hold{key: "last " + pod.ID(), reason: reason, patience: startingPolls, expected: true}
		default:
			why, err := d.evictPod(ctx, pod, workloads[i], &refusals)
			if err != nil {
				return nil, err
			}
			if why != "" {
				reason := fmt.Sprintf("pod %s cannot be evicted from node %s: %s", pod.ID(), pod.Node, why)
				staying = hold{key: "held " + pod.ID(), reason: reason, patience: refusedPolls, lasting: true}
				// A budget that waits for a replacement is doing its job.
				if workloads[i].inMotion {
					staying.patience, staying.expected = startingPolls, true
				}
			}
		}
		holds = append(holds, staying)
	}
	return holds, nil
}

// evictPod returns why the pod may not go now, or nothing if it is going.
func (t *Turn) evictPod(ctx context.Context, pod k8s.Pod, of *workload, refused *refusals) (why string, err error) {
	if why := refused.expectedFor(pod); why != "" {
		return why, nil
	}
	err = t.write(ctx, func() error { return t.Kube.Evict(ctx, pod) })
	if cloud.Is(err, cloud.Busy) {
		return refused.add(ctx, t.Kube, pod, err)
	}
	if err != nil {
		return "", err
	}
	if of.inMotion = true; pod.Ready {
		of.ready--
	}
	if pod.IgnoresCordon {
		// Its replacements may keep coming back to the nodes of the wave.
		if of.Evicted++; of.Evicted > (maxReturns+1)*max(1, of.Ready) {
			return "", keepsReturning(pod)
		}
	}
	return "", nil
}

// refusals are the evictions that were refused in one turn.
type refusals struct {
	budgets []k8s.DisruptionBudget // of the whole cluster, read at the first refusal
	reasons []string
}

func (r *refusals) add(ctx context.Context, kube cloud.Kube, pod k8s.Pod, refusal error) (why string, err error) {
	if len(r.reasons) == 0 {
		if r.budgets, err = kube.DisruptionBudgets(ctx, ""); err != nil {
			return "", err
		}
	}
	why, _ = r.blame(pod)
	why = cmp.Or(why, refusal.Error())
	r.reasons = append(r.reasons, why)
	return why, nil
}

// expectedFor is why the pod's eviction would be refused, if that is known without a call: its budget
// allows none, or has just refused one. A budget may let a pod go that is not Ready.
func (r *refusals) expectedFor(pod k8s.Pod) string {
	if why, spent := r.blame(pod); pod.Ready && (spent || slices.Contains(r.reasons, why)) {
		return why
	}
	return ""
}

// blame names the budgets that are known to cover the pod, if any, and reports whether one allows no eviction.
func (r *refusals) blame(pod k8s.Pod) (why string, spent bool) {
	var names []string
	for _, budget := range r.budgets {
		if budget.Covers(pod.Namespace, pod.Labels) {
			names, spent = append(names, budget.Namespace+"/"+budget.Name), spent || budget.Allowed == 0
		}
	}
	if len(names) == 0 {
		return "", false
	}
	return "PodDisruptionBudget " + strings.Join(names, " and ") + " does not allow it", spent
}
