package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func (p *projection) group(name string) *rack.NodeGroup {
	if i := slices.IndexFunc(p.cluster.Groups, func(group rack.NodeGroup) bool { return group.Name == name }); i >= 0 {
		return &p.cluster.Groups[i]
	}
	return nil
}

// updateGroup also passes the group's new labels and taints on to its nodes, as EKS does.
func (p *projection) updateGroup(name string, goal rack.GroupUpdate) {
	group := p.group(name)
	if group == nil {
		return
	}
	if *group = group.Updated(goal); group.Status == rack.GroupUpdating {
		group.Status = rack.GroupActive
	}
	for i, node := range p.cluster.Nodes {
		if node.Group() == name {
			marks := rack.NodeGroup{Labels: node.Labels, Taints: node.Taints}.Updated(goal)
			p.cluster.Nodes[i].Labels, p.cluster.Nodes[i].Taints = marks.Labels, marks.Taints
		}
	}
}

// undoUpdate restores all but the desired size, which never falls.
func (p *projection) undoUpdate(step rack.Step) {
	change := step.Group
	if change.OneWay || step.Journal.Kept {
		p.updateGroup(step.Target, change.Want)
		return
	}
	if step.Journal.UpdateID != "" && step.Status != rack.StepUndoing { // EKS has the update, and finishes it first
		p.updateGroup(step.Target, change.Want)
	}
	p.updateGroup(step.Target, change.Restore)
	if group := p.group(step.Target); group != nil && change.Raised && len(group.Issues) == 0 {
		p.awaitNodes(group.Name, group.Sizes.Desired)
	}
}

func (p *projection) createGroup(made rack.NewGroup) {
	if p.group(made.Group.Name) == nil {
		group := made.Group
		if group.Template != nil {
			group.Template = new(*group.Template)
			group.Template.ID, group.Template.Version = "", "1"
		}
		p.cluster.Groups = append(p.cluster.Groups, group)
		slices.SortStableFunc(p.cluster.Groups, func(a, b rack.NodeGroup) int { return cmp.Compare(a.Name, b.Name) })
	}
	group := p.group(made.Group.Name)
	if group.Status == "" || group.Status == rack.GroupCreating {
		group.Status = rack.GroupActive
	}
	if len(group.AutoScalingGroups) == 0 {
		group.AutoScalingGroups = []string{"eks-" + group.Name} // EKS will add a suffix
	}
	p.awaitNodesLike(*group, group.Sizes.Desired, made.Replaces)
}

func (p *projection) removeGroup(name string, all []rack.Step) {
	p.cluster.Groups = slices.DeleteFunc(p.cluster.Groups, func(group rack.NodeGroup) bool { return group.Name == name })
	p.removeNodes(rack.Drain{Groups: []string{name}}, all)
}

// awaitNodes gives a group the usable nodes that a step waits for.
func (p *projection) awaitNodes(name string, want int) {
	if group := p.group(name); group != nil {
		p.awaitNodesLike(*group, want, "")
	}
}

// awaitNodesLike first counts on the nodes that are still booting. New nodes take after the group's
// own, or else after those of its predecessor.
func (p *projection) awaitNodesLike(group rack.NodeGroup, want int, predecessor string) {
	var model rack.Node
	for _, node := range p.cluster.Nodes {
		switch {
		case node.Group() == group.Name:
			if model = node; node.Usable() {
				want--
			}
		case predecessor != "" && node.Group() == predecessor && model.Name == "":
			model = node
		}
	}
	for i, node := range p.cluster.Nodes {
		if want > 0 && node.Group() == group.Name && !node.Ready && !node.Closed() && !node.Deleting {
			p.cluster.Nodes[i].Ready, p.cluster.Nodes[i].Taints = true, group.Taints
			want--
		}
	}
	for range want {
		p.startNode(p.nodeOf(group, model), model)
	}
}

// nodeOf is a node that the group would start. The model gives the labels that come from user data.
func (p *projection) nodeOf(group rack.NodeGroup, model rack.Node) rack.Node {
	node := rack.Node{Labels: map[string]string{}, Taints: group.Taints}
	maps.Copy(node.Labels, model.Freed().Labels)
	maps.Copy(node.Labels, group.Labels)
	maps.Copy(node.Labels, map[string]string{
		rack.LabelNodeGroup: group.Name, "eks.amazonaws.com/capacityType": string(group.CapacityType),
		corev1.LabelInstanceTypeStable: group.InstanceType(), corev1.LabelArchStable: params.Arch(group.InstanceType()), corev1.LabelOSStable: "linux",
	})
	if zone := Groups(p.rack, rack.Cluster{Groups: []rack.NodeGroup{group}})[0].Zone; zone != "" {
		node.Labels[corev1.LabelTopologyZone] = zone
	}
	for _, other := range p.cluster.Nodes {
		if other.Labels[corev1.LabelInstanceTypeStable] == group.InstanceType() && other.Group() != "" {
			node.Allocatable = other.Allocatable
		}
	}
	return node
}

// startNode adds a Ready node that runs the same DaemonSets as the model, and returns its name.
func (p *projection) startNode(node, model rack.Node) string {
	p.started++
	node.Name, node.Ready = fmt.Sprintf("new-node-%d", p.started), true
	node.Labels[corev1.LabelHostname] = node.Name
	p.cluster.Nodes = append(p.cluster.Nodes, node)
	for _, pod := range p.cluster.Pods {
		if pod.Node == model.Name && model.Name != "" && pod.Owner.Kind == "DaemonSet" {
			pod.Name, pod.Node = pod.Owner.Name+"-"+node.Name, node.Name
			p.cluster.Pods = append(p.cluster.Pods, pod)
		}
	}
	return node.Name
}

// free takes a drain's marks off its nodes.
func (p *projection) free(drain rack.Drain) {
	for i, node := range p.cluster.Nodes {
		listed := slices.Contains(drain.Cordoned, node.Name) // the first release marked no cordon as its own
		if listed || drain.Holds(node) {
			node.CordonedByUs = node.CordonedByUs || listed && !node.Marked()
			p.cluster.Nodes[i] = node.Freed()
		}
	}
}
