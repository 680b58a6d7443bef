package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// checkArchitectures makes sure that the images that build nodes make have nodes to run on.
func (p *planner) checkArchitectures() {
	system := p.groups[0]
	mayCreate := func(change nodegroup.Change) bool {
		return change.Enforced[nodegroup.InstanceType] || change.Enforced[nodegroup.Exists]
	}
	for _, builder := range p.groups {
		if builder.Key.Build && builder.After.Exists() {
			p.checkAdditionalBuilder(system, builder.After)
		}
		if builder.Key.Role != rack.RoleBuild || !builder.After.Exists() {
			continue
		}
		changed := system.Changed[nodegroup.InstanceType] || builder.Changed[nodegroup.InstanceType]
		restored := (mayCreate(system) || mayCreate(builder)) && p.groupsCreated() > 0
		if changed || restored || p.reconciling() {
			p.checkSameArchitecture(system.After.InstanceType(), builder.After.InstanceType())
		}
	}
}

func (p *planner) checkSameArchitecture(nodeType, buildType string) {
	node, nodeKnown := p.cluster.InstanceType(nodeType)
	build, buildKnown := p.cluster.InstanceType(buildType)
	if nodeKnown && buildKnown && node.Arch != build.Arch {
		p.block(rack.Finding{
			Code: "architecture_mismatch",
			Message: fmt.Sprintf("%s %s is %s but the build node's %s is %s, so built images would not run",
				params.NodeType.Name, nodeType, node.Arch, buildType, build.Arch),
			Remedy: fmt.Sprintf("set %s and %s to types of one architecture in the same request, or clear %s",
				params.NodeType.Name, params.BuildType.Name, params.BuildType.Name),
		})
	}
}

// checkAdditionalBuilder lets a rack mix architectures, as Convox does, if some node can run what the group builds.
// A mismatch that the cluster has already holds up no other change.
func (p *planner) checkAdditionalBuilder(system nodegroup.Change, builder nodegroup.Spec) {
	build, known := p.cluster.InstanceType(builder.InstanceType())
	causes := params.Arch(system.Before.InstanceType()) != params.Arch(system.After.InstanceType())
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		if key, _ := nodegroup.ParseName(p.takingOver(), made.Group.Name); key == builder.Key {
			causes = causes || made.Replaces == "" || params.Arch(p.group(made.Replaces).InstanceType()) != build.Arch
		}
	}
	if known && causes && !slices.Contains(p.workloadArchitectures(), build.Arch) {
		p.block(rack.Finding{
			Code: "architecture_mismatch", Resource: groupResource(builder.Key.String()),
			Message: fmt.Sprintf("node group %s builds on %s, which is %s, and no other node group or pool is, so built images would not run",
				builder.Key, build.Name, build.Arch),
			Remedy: fmt.Sprintf("change its type in %s, or add an %s group to %s, in the same request",
				params.AdditionalBuildGroups.Name, build.Arch, params.AdditionalNodeGroups.Name),
		})
	}
}

// workloadArchitectures lists those of the groups and pools that the plan leaves, other than the ones for builds.
func (p *planner) workloadArchitectures() (found []string) {
	for _, change := range p.groups {
		if change.After.Exists() && change.After.Labels[params.LabelBuild] == "" {
			found = append(found, params.Arch(change.After.InstanceType()))
		}
	}
	for _, group := range p.liveGroups() {
		if group.Kind == rack.RoleOther && group.Labels[params.LabelBuild] == "" {
			found = append(found, params.Arch(group.InstanceType()))
		}
	}
	objects, _ := p.objects.after() // the values were validated, and so render
	for _, pool := range objects {
		if pool.Kind == rack.KindNodePool && pool.Name != karpenter.BuildPool {
			found = append(found, architectures(pool)...)
		}
	}
	return found
}
