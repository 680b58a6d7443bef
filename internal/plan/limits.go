package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// overfullGroup runs more nodes than its new maximum.
type overfullGroup struct {
	rack.GroupView
	max int
}

// blockOverfull refuses a maximum below a running size, since only a trim lowers a running size.
func (p *planner) blockOverfull(groups []overfullGroup) {
	if len(groups) == 0 {
		return
	}
	var refusals []string
	var autoscaled, heldUp, versioned bool
	for _, group := range groups {
		refusals = append(refusals, fmt.Sprintf("node group %s: desired capacity %d can't be greater than max size %d",
			group.Name, group.Running(), group.max))
		versioned = versioned || group.Kind != rack.RoleAdditional
		autoscaled = autoscaled || p.autoscaled(group.GroupView)
		heldUp = heldUp || group.Kind == rack.RoleSystem && group.Sizes.Min > group.max
	}
	finding := rack.Finding{Code: "max_below_running_size", Message: strings.Join(refusals, "; ")}
	switch {
	case versioned && params.KarpenterEnabled.Of(p.After.Values) && p.After.Version.Before(params.PerZoneCountSince):
		finding.Code = "version_group_limit"
		finding.Message = fmt.Sprintf("under Karpenter, versions before %s allow %d nodes in a system group and %d in the build group: %s",
			params.PerZoneCountSince, nodegroup.OldSystemMax, nodegroup.OldBuildMax, finding.Message)
		finding.Remedy = p.oldLimitsRemedy(heldUp)
	case autoscaled:
		finding.Remedy = "a trim skips a group that Cluster Autoscaler manages, so choose a higher maximum, or wait until it has shed the extra nodes"
	default:
		finding.Remedy = "choose a higher maximum, or remove the nodes above the minimum: add --trim, or first run " + steps.TrimCommand(p.Rack.Name)
	}
	p.block(finding)
}

// oldLimitsRemedy says how this rack's overfull groups come down. heldUp means that a live minimum is over the limit.
func (p *planner) oldLimitsRemedy(heldUp bool) string {
	switch values := p.Rack.Values; {
	case !params.KarpenterEnabled.Of(values):
		return fmt.Sprintf("move the rack to %s or later first, or add --trim to this request", params.PerZoneCountSince)
	case heldUp || params.SystemNodesPerZone.Of(values) > nodegroup.OldSystemMax:
		return fmt.Sprintf("first set %s to %d or less with --trim", params.SystemNodesPerZone.Name, nodegroup.OldSystemMax)
	}
	return "lowering a minimum removes no node, so first run " + steps.TrimCommand(p.Rack.Name)
}

func (p *planner) groupsCreated() (created int) {
	for range ofKind[steps.CreateGroup](p.steps) {
		created++
	}
	return created
}

// checkGroupQuota counts old and new groups together, as EKS does while both exist.
func (p *planner) checkGroupQuota() {
	if have, created := len(p.cluster.Groups), p.groupsCreated(); created > 0 && have+created > p.cluster.GroupQuota {
		p.block(rack.Finding{
			Code: "group_quota",
			Message: fmt.Sprintf("the cluster has %s and this change creates %d before it deletes any, over the quota of %d",
				wording.Count(have, "node group"), created, p.cluster.GroupQuota),
			Remedy: "delete unused node groups, or ask AWS for more managed node groups per cluster",
		})
	}
}

func unusable(group rack.GroupView) bool {
	return group.Status == rack.GroupCreateFailed || group.Status == rack.GroupDeleteFailed
}

// stopsLaunches reports whether the issue says that something is gone. Unlike a failed launch, that is not history.
func stopsLaunches(issue rack.Issue) bool {
	return slices.Contains([]string{"Ec2LaunchTemplateNotFound", "IamNodeRoleNotFound", "AutoScalingGroupNotFound"}, issue.Code)
}

// checkUpdatable blocks an update that EKS would refuse, or whose nodes could never be Ready.
func (p *planner) checkUpdatable(group rack.GroupView, change steps.UpdateGroup) {
	resource := groupResource(group.Name)
	if unusable(group) {
		p.block(rack.Finding{
			Code: "group_unusable", Resource: resource,
			Message: fmt.Sprintf("node group %s is %s, and EKS takes no update of it", group.Name, group.Status),
			Remedy:  fmt.Sprintf("replace it by changing %s or %s", params.NodeDisk.Name, params.NodeType.Name),
		})
	}
	if group.Ready >= change.Nodes {
		return
	}
	for _, issue := range group.Issues {
		if stopsLaunches(issue) {
			p.block(rack.Finding{
				Code: "group_unusable", Resource: resource, Remedy: "fix that first",
				Message: fmt.Sprintf("node group %s cannot launch nodes: %s: %s", group.Name, issue.Code, issue.Message),
			})
		}
	}
	p.checkSchedulable(group, change.Nodes)
}

// checkSchedulable blocks a wait for more nodes than the group's cordons and drain taints leave it.
func (p *planner) checkSchedulable(group rack.GroupView, want int) {
	var closed []string
	var ours, others bool
	for _, node := range p.nodesAtStart() {
		if node.Group() == group.Name && node.Closed() && node.Ready && !node.Deleting {
			closed = append(closed, node.Name)
			ours, others = ours || node.Marked(), others || node.Freed().Closed()
		}
	}
	// During an update of EKS's own, cordons come and go.
	if group.Status == rack.GroupUpdating || max(group.Running(), want)-len(closed) >= want {
		return
	}
	state, remedy := "cordoned", "uncordon or terminate them first"
	if ours {
		state, remedy = "cordoned or tainted by a drain", "reconcile the rack to free them"
	}
	if ours && others {
		remedy = "reconcile the rack to free those that rackd marked, and uncordon or terminate the others"
	}
	p.block(rack.Finding{
		Code: "nodes_cordoned", Resource: groupResource(group.Name), Remedy: remedy,
		Message: fmt.Sprintf("node group %s cannot reach %s while these are %s: %s", group.Name, wording.Count(want, "schedulable node"), state, wording.Some(closed)),
	})
}
