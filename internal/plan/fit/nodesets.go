package fit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
)

// nodeSet is a live node, or the identical nodes of a Growth.
type nodeSet struct {
	*corev1.Node
	id      int
	count   int
	started int // how many of them the simulation has
	wave    int // from 1 if it is drained
	// unknown reports whether a label's value is not known yet. It is nil for a live node.
	unknown func(key string) bool
	doubt   string // why it may take no pod

	likely, most amounts           // its allocatable resources
	guessed      bool              // likely is no more than a guess
	residents    []resident        // the pods that stay on it
	rooms        map[int32]amounts // see room
}

// resident is a pod that takes room on a node set.
type resident struct {
	*k8s.Pod
	requests amounts
	guessed  bool // it may not run there
}

// outlasts reports whether a pod keeps its place, however long one of that priority waits for it.
func outlasts(pod *k8s.Pod, priority int32) bool { return !pod.Ends && pod.Priority >= priority }

func (j *judge) addNodeSets() {
	residents := map[string][]resident{}
	for i := range j.Cluster.Pods {
		if pod := &j.Cluster.Pods[i]; pod.Node != "" && !pod.Finished && !pod.Deleting {
			residents[pod.Node] = append(residents[pod.Node], resident{Pod: pod, requests: j.resources.requestedBy(pod.Needs)})
		}
	}
	waveOf := map[string]int{}
	for i, wave := range j.Waves {
		for _, node := range wave {
			waveOf[node.Name] = i + 1
		}
	}
	seen := samples{}
	for _, live := range j.Cluster.Nodes {
		seen.consider(live, residents[live.Name])
		s := j.liveNodeSet(live, waveOf[live.Name])
		s.residents, j.setOf[live.Name] = residents[live.Name], s
		j.addNodeSet(s, 1)
	}
	for _, growth := range j.Growth {
		if s := j.futureNodeSet(growth, seen); growth.OnDemand || growth.Doubt != "" {
			j.addNodeSet(s, 0)
		} else {
			j.addNodeSet(s, s.count)
		}
	}
	j.addPools(seen)
}

func (j *judge) addNodeSet(s *nodeSet, started int) {
	s.id, j.sets = len(j.sets), append(j.sets, s)
	for range started {
		j.start(s.next())
	}
}

var cordonTaint = k8s.Taint{Key: corev1.TaintNodeUnschedulable, Effect: string(corev1.TaintEffectNoSchedule)}

func (j *judge) liveNodeSet(live k8s.Node, wave int) *nodeSet {
	s := &nodeSet{count: 1, wave: wave}
	taints := slices.DeleteFunc(slices.Clone(live.Taints), func(taint k8s.Taint) bool {
		if temporary(taint) {
			s.doubt = fmt.Sprintf("node %s has the taint %s for now", live.Name, taint)
		}
		return temporary(taint) || taint == cordonTaint
	})
	if live.Cordoned || live.Deleting || wave > 0 {
		taints = append(taints, cordonTaint)
	}
	if wave > 0 {
		taints = append(taints, k8s.DrainTaint)
	}
	if !live.Ready {
		s.doubt = "node " + live.Name + " is not Ready"
	}
	s.Node = k8s.Node{Name: live.Name, Labels: live.Labels, Taints: taints}.Kube()
	if live.Allocatable != nil && live.Ready {
		s.likely = j.resources.read(live.Allocatable, 0)
		s.most = s.likely
	} else {
		j.estimate(s, live.Labels[corev1.LabelInstanceTypeStable], 0)
		s.likely[podCount] = unbounded
	}
	return s
}

// temporary reports whether a taint is one that a node has while it starts or is unhealthy.
func temporary(taint k8s.Taint) bool {
	return taint != cordonTaint && strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasSuffix(taint.Key, "agent-not-ready") ||
		strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/") || taint.Key == karpv1.UnregisteredTaintKey
}

// estimate sizes a node set by its instance type. If that is unknown, only pods without requests are likely to fit.
func (j *judge) estimate(s *nodeSet, instanceType string, diskGiB int) {
	var likely, most corev1.ResourceList
	t, known := j.Cluster.InstanceType(instanceType)
	if known {
		likely, most = foresight.Allocatable(t, diskGiB)
	}
	s.likely, s.most, s.guessed = j.resources.read(likely, 0), j.resources.read(most, unbounded), !known
	if !known {
		s.likely[podCount] = unbounded
	}
}
