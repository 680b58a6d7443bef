package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/nodegroup"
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
	p.editScaling(name, func(scaling *rack.ScalingGroup) {
		scaling.Sizes = rack.NodeGroup{Sizes: scaling.Sizes}.Updated(goal).Sizes
	})
	for i, node := range p.cluster.Nodes {
		if node.Group() == name {
			marks := rack.NodeGroup{Labels: node.Labels, Taints: node.Taints}.Updated(goal)
			p.cluster.Nodes[i].Labels, p.cluster.Nodes[i].Taints = marks.Labels, marks.Taints
		}
	}
}

// undoUpdate restores all but the desired size, which never falls.
func (p *projection) undoUpdate(step rack.Step, want rack.GroupUpdate) {
	state := steps.StateOf[steps.UpdateState](step)
	if step.Journal.UpdateID != "" && step.Status != rack.StepUndoing { // EKS has the update, and finishes it first
		p.updateGroup(step.Target, want)
	}
	p.updateGroup(step.Target, state.Restore)
	if group := p.group(step.Target); group != nil && state.Raised && len(group.Issues) == 0 {
		p.awaitNodes(group.Name, group.Sizes.Desired, "")
	}
}

func (p *projection) createGroup(made steps.CreateGroup) {
	if p.group(made.Group.Name) == nil {
		group := made.Group
		if group.Template != nil {
			group.Template = new(*group.Template)
			group.Template.ID, group.Template.Version = "", "1"
		}
		p.cluster.Groups = append(p.cluster.Groups, p.withNewestReleases(group))
		slices.SortStableFunc(p.cluster.Groups, func(a, b rack.NodeGroup) int { return cmp.Compare(a.Name, b.Name) })
	}
	group := p.group(made.Group.Name)
	if group.Status == "" || group.Status == rack.GroupCreating {
		group.Status = rack.GroupActive
	}
	if len(group.AutoScalingGroups) == 0 {
		group.AutoScalingGroups = []string{steps.PendingScalingGroup(group.Name)}
	}
	if all := p.cluster.ScalingGroups; all != nil {
		scaling, read := all[group.Name]
		if !read {
			scaling = rack.ScalingGroup{Name: group.AutoScalingGroups[0], Sizes: group.Sizes}
		}
		if len(scaling.Schedules) == 0 {
			scaling.Schedules = all[cmp.Or(made.Replaces, made.SchedulesOf)].Schedules
		}
		all[group.Name] = scaling
	}
	p.awaitNodes(group.Name, group.Sizes.Desired, made.Replaces)
}

// withNewestReleases gives a group that does not exist yet the releases that were read for others of its image.
func (p *projection) withNewestReleases(group rack.NodeGroup) rack.NodeGroup {
	for _, other := range p.cluster.Groups {
		if other.AMIType != group.AMIType {
			continue
		}
		group.UpgradeRelease = cmp.Or(group.UpgradeRelease, other.UpgradeRelease)
		if other.KubernetesVersion == group.KubernetesVersion {
			group.LatestRelease = cmp.Or(group.LatestRelease, other.LatestRelease)
		}
	}
	return group
}

// rollGroup keeps the group's nodes, which stand for their replacements.
func (p *projection) rollGroup(name string, to rack.GroupVersion) {
	group := p.group(name)
	if group == nil {
		return
	}
	if group.KubernetesVersion != to.Kubernetes {
		group.LatestRelease = group.UpgradeRelease
	}
	group.KubernetesVersion, group.ReleaseVersion = to.Kubernetes, to.Release
	if group.Status == rack.GroupUpdating {
		group.Status = rack.GroupActive
	}
}

func (p *projection) removeGroup(name string) {
	p.cluster.Groups = slices.DeleteFunc(p.cluster.Groups, func(group rack.NodeGroup) bool { return group.Name == name })
	p.removeNodes(steps.Drain{Groups: []string{name}})
}

// awaitNodes gives a group the usable nodes that a step waits for, and first counts on those that
// are still booting. New nodes are modelled on the group's own, or else on those of its predecessor.
func (p *projection) awaitNodes(name string, want int, predecessor string) {
	group := p.group(name)
	if group == nil {
		return
	}
	for _, node := range p.cluster.Nodes {
		if node.Group() == name && node.Usable() {
			want--
		}
	}
	for i, node := range p.cluster.Nodes {
		if want > 0 && node.Group() == name && !node.Ready && !node.Closed() && !node.Deleting {
			p.cluster.Nodes[i].Ready, p.cluster.Nodes[i].Taints = true, group.Taints
			want--
		}
	}
	model := p.anyNodeOf(name)
	if model.Name == "" && predecessor != "" {
		model = p.anyNodeOf(predecessor)
	}
	for range want {
		p.startNode(p.nodeOf(*group, model), model)
	}
}

// anyNodeOf is the zero Node for a group that has none.
func (p *projection) anyNodeOf(group string) k8s.Node {
	if i := slices.IndexFunc(p.cluster.Nodes, func(node k8s.Node) bool { return node.Group() == group }); i >= 0 {
		return p.cluster.Nodes[i]
	}
	return k8s.Node{}
}

// nodeOf is a node that the group would start. The model gives what only a live node shows: the
// labels that come from user data and, for the same instance type, its allocatable resources.
func (p *projection) nodeOf(group rack.NodeGroup, model k8s.Node) k8s.Node {
	instanceType := group.InstanceType()
	node := k8s.Node{Labels: map[string]string{corev1.LabelOSStable: "linux"}, Taints: group.Taints}
	maps.Copy(node.Labels, model.Labels)
	maps.Copy(node.Labels, group.Labels)
	maps.Copy(node.Labels, map[string]string{
		k8s.LabelNodeGroup: group.Name, "eks.amazonaws.com/capacityType": string(group.CapacityType),
		corev1.LabelInstanceTypeStable: instanceType, corev1.LabelInstanceType: instanceType, corev1.LabelArchStable: params.Arch(instanceType),
	})
	if _, zone := nodegroup.ParseName(p.rack, group.Name); zone != "" {
		node.Labels[corev1.LabelTopologyZone] = zone
	}
	if model.Allocatable != nil && model.Labels[corev1.LabelInstanceTypeStable] == instanceType {
		node.Allocatable = model.Allocatable.DeepCopy()
		if disk, known := p.estimate(instanceType, group.DiskSize())[corev1.ResourceEphemeralStorage]; known && model.Group() != group.Name {
			node.Allocatable[corev1.ResourceEphemeralStorage] = disk
		}
	}
	return node
}

// estimate is what a node is likely to offer to pods, or nil for an instance type that is not known.
func (p *projection) estimate(instanceType string, diskGiB int) (likely corev1.ResourceList) {
	if found, known := p.cluster.InstanceType(instanceType); known {
		likely, _ = foresight.Allocatable(found, diskGiB)
	}
	return likely
}

// startNode adds a Ready node that runs the same DaemonSets as the model, and returns it.
func (p *projection) startNode(node, model k8s.Node) k8s.Node {
	p.started++
	node.Name, node.Ready = fmt.Sprintf("new-node-%d", p.started), true
	node.Labels[corev1.LabelHostname] = node.Name
	p.addInstance(&node)
	p.cluster.Nodes = append(p.cluster.Nodes, node)
	for _, pod := range p.daemonsOn(model) {
		pod.Name, pod.Node = pod.Owner.Name+"-"+node.Name, node.Name
		p.cluster.Pods = append(p.cluster.Pods, pod)
	}
	return node
}

func (p *projection) daemonsOn(node k8s.Node) (daemons []k8s.Pod) {
	for _, pod := range p.cluster.Pods {
		if pod.Node != "" && pod.Node == node.Name && pod.Owner.Kind == "DaemonSet" {
			daemons = append(daemons, pod)
		}
	}
	return daemons
}

// free takes the marks off some nodes, and the cordon off those that the first release cordoned.
func (p *projection) free(marked func(k8s.Node) bool, cordoned []string) {
	for i, node := range p.cluster.Nodes {
		if listed := slices.Contains(cordoned, node.Name); listed || marked(node) {
			node.CordonedByUs = node.CordonedByUs || listed && !node.Marked()
			p.cluster.Nodes[i] = node.Freed()
		}
	}
}
