package steps

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// SurplusNode is an instance that a trim has chosen to remove.
type SurplusNode struct {
	Group    string `json:"group"`
	Instance string `json:"instance"`
	Zone     string `json:"zone,omitempty"`
	Node     string `json:"node,omitempty"` // empty if the instance has not joined the cluster

	InWave bool `json:"in_wave,omitempty"`
	// Asked means that a call to terminate it has had no answer, so its end counts as that call's work.
	Asked bool `json:"asked,omitempty"`
}

func (s SurplusNode) same(other SurplusNode) bool { return s.Instance == other.Instance }

func (s SurplusNode) String() string {
	if s.Node == "" {
		return "instance " + s.Instance
	}
	return "node " + s.Node + " (" + s.Instance + ")"
}

// NodeNames lists the nodes of those that have one.
func NodeNames(chosen []SurplusNode) (names []string) {
	for _, each := range chosen {
		if each.Node != "" {
			names = append(names, each.Node)
		}
	}
	return names
}

// Members are the instances that count towards a group's desired size, with their nodes.
type Members []Member

// Member is an instance with its node.
type Member struct {
	SurplusNode
	node k8s.Node // zero if it has not joined
}

// MembersOf matches the instances of a group's Auto Scaling group with the nodes.
func MembersOf(group string, scaling rack.ScalingGroup, nodes []k8s.Node) (members Members) {
	byInstance := map[string]k8s.Node{}
	for _, node := range nodes {
		if node.Group() == group {
			byInstance[node.InstanceID] = node
		}
	}
	for _, instance := range scaling.Instances {
		if node := byInstance[instance.ID]; counted(instance) {
			members = append(members, Member{SurplusNode{Group: group, Instance: instance.ID, Zone: instance.Zone, Node: node.Name}, node})
		}
	}
	return members
}

// counted reports whether the instance counts towards its group's desired size.
func counted(instance rack.Instance) bool {
	setAside := strings.HasSuffix(instance.State, "Standby") || strings.HasPrefix(instance.State, "Detach")
	return !instance.Terminating() && !setAside
}

func (m Members) has(node SurplusNode) bool {
	return slices.ContainsFunc(m, func(each Member) bool { return each.same(node) })
}

// Staying counts the nodes that pods can use once the chosen ones have gone.
func (m Members) Staying(chosen []SurplusNode) (usable int) {
	for _, each := range m {
		if each.node.Usable() && !slices.ContainsFunc(chosen, each.same) {
			usable++
		}
	}
	return usable
}

// Choose picks count members, in the order in which they are to go. Each comes from the fullest zone,
// since AWS would even the zones out by terminating a node of its own choice. Then it prefers one that is not
// Ready, one that is cordoned, one that was chosen earlier, and last the one with the fewest pods to move.
// Those of the earlier choice that are in a wave come before all that.
func (m Members) Choose(count int, earlier []SurplusNode, podsOn map[string]int) (chosen []SurplusNode) {
	left, inZone, position := slices.Clone(m), map[string]int{}, map[string]int{}
	for i, each := range slices.Backward(earlier) {
		position[each.Instance] = i - len(earlier) // so that the others, at 0, come last
	}
	for i, each := range left {
		inZone[each.Zone]++
		if at := position[each.Instance]; at < 0 {
			left[i].InWave, left[i].Asked = earlier[len(earlier)+at].InWave, earlier[len(earlier)+at].Asked
		}
	}
	trueFirst := func(a, b bool) int {
		switch {
		case a == b:
			return 0
		case a:
			return -1
		}
		return 1
	}
	for len(chosen) < count && len(left) > 0 {
		next := slices.MinFunc(left, func(a, b Member) int {
			return cmp.Or(
				trueFirst(a.InWave, b.InWave), cmp.Compare(inZone[b.Zone], inZone[a.Zone]),
				trueFirst(!a.node.Ready, !b.node.Ready), trueFirst(a.node.Cordoned || a.node.Deleting, b.node.Cordoned || b.node.Deleting),
				cmp.Compare(position[a.Instance], position[b.Instance]), trueFirst(a.node.Closed(), b.node.Closed()),
				cmp.Compare(podsOn[a.Node], podsOn[b.Node]),
			)
		})
		inZone[next.Zone]--
		chosen, left = append(chosen, next.SurplusNode), slices.DeleteFunc(left, func(each Member) bool { return each.same(next.SurplusNode) })
	}
	return chosen
}

// CountPods counts, for each node, the pods that a drain would move.
func CountPods(pods []k8s.Pod) map[string]int {
	counts := map[string]int{}
	for _, pod := range pods {
		if pod.Node != "" && pod.Evictable() && !pod.Deleting {
			counts[pod.Node]++
		}
	}
	return counts
}

// nextWave is the first wave of the drain of the chosen nodes. Of each group it takes only nodes that are
// next in their order, which keeps the zones even. Instances that have no node need no drain, and go first.
func (g TrimGroups) nextWave(chosen []SurplusNode, nodes []k8s.Node) []SurplusNode {
	var due []SurplusNode
	zoneOf, passed := map[string]string{}, map[string]bool{}
	for _, each := range chosen {
		if zone, seen := zoneOf[each.Group]; seen && zone != each.Zone {
			passed[each.Group] = true
		}
		if zoneOf[each.Group] = each.Zone; !passed[each.Group] {
			due = append(due, each)
		}
	}
	drain := g.Drain
	if drain.Nodes = NodeNames(due); len(drain.Nodes) < len(due) {
		return slices.DeleteFunc(due, func(each SurplusNode) bool { return each.Node != "" })
	}
	waves := drain.Waves(slices.SortedStableFunc(slices.Values(nodes), func(a, b k8s.Node) int {
		return slices.Index(drain.Nodes, a.Name) - slices.Index(drain.Nodes, b.Name)
	}))
	if len(waves) == 0 {
		return nil
	}
	first := namesOf(waves[0])
	return slices.DeleteFunc(due, func(each SurplusNode) bool { return !slices.Contains(first, each.Node) })
}

// Waves puts the chosen nodes in the order of their turns. Waves get smaller as the groups do.
func (g TrimGroups) Waves(nodes []k8s.Node) (waves [][]k8s.Node) {
	chosen := slices.Clone(g.Chosen)
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return !slices.Contains(g.groupNames(), node.Group()) })
	for wave := g.nextWave(chosen, nodes); len(wave) > 0; wave = g.nextWave(chosen, nodes) {
		taken := Drain{Nodes: NodeNames(wave)}
		if len(taken.Nodes) > 0 {
			waves = append(waves, slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return !taken.Holds(node) }))
		}
		nodes = slices.DeleteFunc(nodes, taken.Holds)
		chosen = slices.DeleteFunc(chosen, func(each SurplusNode) bool { return slices.ContainsFunc(wave, each.same) })
	}
	return waves
}
