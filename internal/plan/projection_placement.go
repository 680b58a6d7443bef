package plan

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpresources "sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// placeDisplaced gives each pod that an apply has evicted its likely node, so that a later drain is
// judged with the pod where it will be. The apply's own plan has judged whether there is a place.
// A pod for which none is found here stays Pending, and so blocks nothing.
func (p *projection) placeDisplaced() {
	if len(p.displaced) == 0 {
		return
	}
	s := &placement{projection: p, pools: foresight.NewPools(p.cluster), offered: map[[2]string]bool{}}
	for _, node := range p.cluster.Nodes {
		if node.Usable() {
			s.hosts = append(s.hosts, p.hostOf(node))
		}
	}
	byName := map[string]*host{}
	for _, h := range s.hosts {
		byName[h.Name] = h
	}
	for _, pod := range p.cluster.Pods {
		if h := byName[pod.Node]; h != nil && !pod.Finished && !pod.Deleting {
			h.take(pod)
		}
	}
	for i, pod := range p.cluster.Pods {
		from, displaced := p.displaced[pod.ID()]
		if !displaced {
			continue
		}
		if h := s.find(pod, from); h != nil {
			h.take(pod)
			p.cluster.Pods[i].Node = h.Name
		} else {
			p.cluster.Pods[i].Ready = false
		}
	}
	clear(p.displaced)
}

// placement is the state of one placeDisplaced.
type placement struct {
	*projection
	hosts   []*host
	pools   *foresight.Pools
	offered map[[2]string]bool // by pool and workload
}

// host is a node that takes pods.
type host struct {
	k8s.Node
	kube     corev1.Node
	free     corev1.ResourceList // nil if its size is not known
	pods     int
	replicas map[string]int // by workload
	launched bool           // it stands for whatever a pool will launch in its zone
}

func (p *projection) hostOf(node k8s.Node) *host {
	h := &host{Node: node, free: node.Allocatable.DeepCopy(), replicas: map[string]int{}}
	if h.free == nil {
		h.free = p.estimate(node.Labels[corev1.LabelInstanceTypeStable], 0)
	}
	h.kube = *node.Kube()
	return h
}

func (h *host) take(pod k8s.Pod) {
	if h.free != nil {
		karpresources.SubtractFrom(h.free, pod.Requests)
	}
	h.pods++
	h.replicas[pod.Workload()]++
}

// takes reports whether the pod is allowed on the host, and has room there.
func (h *host) takes(pod k8s.Pod, affinity nodeaffinity.RequiredNodeAffinity, from k8s.Node) bool {
	if maxPods, known := h.free[corev1.ResourcePods]; known && int64(h.pods) >= maxPods.Value() {
		return false
	}
	for name, request := range pod.Requests {
		if h.free != nil && request.Cmp(h.free[name]) > 0 {
			return false
		}
	}
	alone := pod.HostPort || len(pod.AntiAffinity) > 0
	if h.launched || alone && h.replicas[pod.Workload()] > 0 || pod.Volume && from.Zone() != "" && h.Zone() != from.Zone() {
		return false
	}
	matches, _ := affinity.Match(&h.kube) // the scheduler too takes an error for no match
	return matches && foresight.Untolerated(h.kube.Spec.Taints, pod.Tolerations) == ""
}

// find prefers a node that is there, and of those the one with the fewest of the pod's replicas, and
// then with the fewest pods. Otherwise a pool or the autoscaler starts one.
func (s *placement) find(pod k8s.Pod, from k8s.Node) (best *host) {
	affinity, workload := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: pod.NodeSpec()}), pod.Workload()
	for _, h := range s.hosts {
		better := best == nil || slices.Compare([]int{h.replicas[workload], h.pods}, []int{best.replicas[workload], best.pods}) < 0
		if better && h.takes(pod, affinity, from) {
			best = h
		}
	}
	if best == nil {
		best = s.launch(pod, from)
	}
	if best == nil {
		best = s.scaleUp(pod, affinity, from)
	}
	return best
}

// launch puts the pod on a pool. What Karpenter will choose cannot be known, so one node of no
// known size stands for it in each zone.
func (s *placement) launch(pod k8s.Pod, from k8s.Node) *host {
	for _, pool := range s.cluster.Objects {
		if pool.Kind != rack.KindNodePool {
			continue
		}
		if _, idle := s.pools.Idle(pool.Name); idle || !s.offers(pool.Name, pod) {
			continue
		}
		if i := slices.IndexFunc(s.hosts, func(h *host) bool { return h.launched && h.Pool() == pool.Name && h.Zone() == from.Zone() }); i >= 0 {
			return s.hosts[i]
		}
		node := k8s.Node{Labels: pool.NodeLabels(), Taints: taintsOf(pool)}
		maps.Copy(node.Labels, pod.NodeSelector)
		if from.Zone() != "" {
			node.Labels[corev1.LabelTopologyZone] = from.Zone()
		}
		h := s.hostOf(s.startNode(node, k8s.Node{}))
		h.launched, s.hosts = true, append(s.hosts, h)
		return h
	}
	return nil
}

// offers asks a pool once for each workload.
func (s *placement) offers(pool string, pod k8s.Pod) bool {
	key := [2]string{pool, pod.Workload()}
	possible, asked := s.offered[key]
	if !asked {
		possible = s.pools.Offer(pool, pod.Needs, nil, false).Possible()
		s.offered[key] = possible
	}
	return possible
}

// taintsOf lists those that every node of a pool has.
func taintsOf(pool rack.Object) []k8s.Taint {
	var template struct{ Spec struct{ Taints []k8s.Taint } }
	text, _ := json.Marshal(pool.Spec["template"]) // it came from JSON, and has passed the pool's schema
	_ = json.Unmarshal(text, &template)
	return template.Spec.Taints
}

// scaleUp adds a node to the smallest group that Cluster Autoscaler could grow for the pod.
func (s *placement) scaleUp(pod k8s.Pod, affinity nodeaffinity.RequiredNodeAffinity, from k8s.Node) *host {
	autoscaler := s.cluster.Autoscaler
	if autoscaler == nil || autoscaler.Replicas == 0 {
		return nil
	}
	bySize := func(a, b rack.NodeGroup) int { return a.Sizes.Desired - b.Sizes.Desired }
	for _, group := range slices.SortedStableFunc(slices.Values(s.cluster.Groups), bySize) {
		if group.Sizes.Desired >= group.Sizes.Max || !scales(*autoscaler, group) {
			continue
		}
		model := s.anyNodeOf(group.Name)
		node := s.nodeOf(group, model)
		h := s.hostOf(node)
		for _, daemon := range s.daemonsOn(model) {
			h.take(daemon)
		}
		if h.takes(pod, affinity, from) {
			s.group(group.Name).Sizes.Desired++
			h.Node = s.startNode(node, model)
			s.hosts = append(s.hosts, h)
			return h
		}
	}
	return nil
}
