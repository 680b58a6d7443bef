// Package fit judges whether the pods of a drain have somewhere to go. It calls nothing.
//
// It works in two passes. The first simulates the scheduler with the capacity that is likely to be
// there, and a pod that finds a node needs no verdict. For each pod that finds none, the second pass
// checks whether no order of scheduling could place it, even with the most capacity that could be
// there. Only then is the verdict certain. Otherwise it is Doubtful.
package fit

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Input is a drain, and the cluster as it will be when the drain starts.
type Input struct {
	// Cluster has the nodes with their new labels and taints, and the Karpenter objects that remain.
	Cluster rack.Cluster
	Waves   [][]k8s.Node
	// Trimmed names the nodes that go at the end of their wave. The others stay until the drain is over.
	Trimmed []string
	Growth  []Growth
	// PoolDoubt says why no pool may launch nodes at all, if there is a reason.
	PoolDoubt string
}

// Growth is nodes of a group that do not exist yet.
type Growth struct {
	Group rack.GroupView
	// Model is the group whose live nodes show what these will be like: itself, or the one that it replaces.
	Model rack.NodeGroup
	Nodes int
	// OnDemand means that an autoscaler starts them only for pods that need them.
	OnDemand bool
	Doubt    string // why they may not come
}

// Outcome is what stands in a pod's way.
type Outcome int

// The outcomes. All but Doubtful are certain.
const (
	Pinned   Outcome = iota // its node selector, node affinity or tolerations
	NoRoom                  // its requests, or a pool that cannot launch
	Skewed                  // its topology spread
	Crowded                 // its anti-affinity or its host port
	Doubtful                // it may or may not find a place
)

// Verdict is about the pods of one workload that have the same needs.
type Verdict struct {
	Pods    []*k8s.Pod
	Outcome Outcome
	Reason  string
}

// judge holds the state of one Judge.
type judge struct {
	Input
	resources resources
	sets      []*nodeSet
	setOf     map[string]*nodeSet // by node name
	nodes     []*node             // those that are there, or have been started in the simulation
	pools     []*pool

	filters map[string]*filter
	demands map[string]*demand
	classes []*class
	classOf map[*k8s.Pod]*class
	index   podIndex
	counted map[*k8s.Pod][]*rule // the rules in which a moving pod counts
}

// class is the moving pods of one workload that have the same needs.
type class struct {
	*demand
	needs k8s.Needs
	pods  []*k8s.Pod
	rules []*rule
	alone bool   // no two of them share a node
	doubt string // why the simulation found no place for one of them
}

// Judge gives a verdict on the evicted pods that may have no place, in their order. They point into in.Cluster.Pods.
func Judge(in Input, evicted []*k8s.Pod) []Verdict {
	j := &judge{
		Input: in, resources: resourcesOf(evicted), setOf: map[string]*nodeSet{},
		filters: map[string]*filter{}, demands: map[string]*demand{}, classOf: map[*k8s.Pod]*class{}, counted: map[*k8s.Pod][]*rule{},
	}
	j.addNodeSets()
	j.addClasses(evicted)
	for _, pod := range j.inOrder(evicted) {
		if c := j.classOf[pod]; !j.place(pod, c) && c.doubt == "" {
			c.doubt = j.explainDoubt(pod, c)
		}
	}

	var verdicts []Verdict
	for _, c := range j.classes {
		verdict := Verdict{Pods: c.pods, Outcome: Doubtful}
		switch {
		case c.doubt != "":
			verdict.Outcome, verdict.Reason = j.findObstacle(c)
		case c.needs.PodAffinity:
			verdict.Reason = "rackd does not judge required affinity to other pods"
		case c.needs.Devices:
			verdict.Reason = "rackd does not judge resource claims"
		default:
			continue
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

func (j *judge) addClasses(evicted []*k8s.Pod) {
	type identity struct{ workload, needs string }
	known := map[identity]*class{}
	for _, pod := range evicted {
		id := identity{pod.Workload(), keyOf(pod.Needs)}
		if known[id] == nil {
			known[id] = &class{demand: j.demandOf(pod.Needs), needs: pod.Needs}
			j.classes = append(j.classes, known[id])
		}
		known[id].pods = append(known[id].pods, pod)
		j.classOf[pod] = known[id]
	}
	for _, c := range j.classes {
		j.addRules(c)
	}
}

// inOrder sorts pods by their waves. Within a wave the smallest go first, which is the worst case
// for the largest.
func (j *judge) inOrder(pods []*k8s.Pod) []*k8s.Pod {
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *k8s.Pod) int {
		return cmp.Or(cmp.Compare(j.setOf[a.Node].wave, j.setOf[b.Node].wave), slices.Compare(j.classOf[a].requests, j.classOf[b].requests))
	})
}

// keyOf is the same for equal needs.
func keyOf(needs k8s.Needs) string {
	key, _ := json.Marshal(needs) // plain data
	return string(key)
}
