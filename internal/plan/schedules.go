package plan

import (
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// asleep reports whether the group has a maximum of 0. EKS refuses that, so it was set on the Auto Scaling group.
func asleep(group rack.GroupView) bool { return group.Sizes.Max == 0 }

// scheduledSizes reports which of a group's limits a scheduled action has set. If rackd may not read
// the actions, it takes a group that is asleep to have one.
func scheduledSizes(cluster rack.Cluster, group rack.GroupView) (minimum, maximum bool) {
	if cluster.SchedulesDenied {
		return asleep(group), asleep(group)
	}
	for _, action := range cluster.ScalingGroups[group.Name].Schedules {
		minimum = minimum || action.Min != nil && *action.Min == group.Sizes.Min
		maximum = maximum || action.Max != nil && *action.Max == group.Sizes.Max
	}
	return minimum, maximum
}

// withoutScheduledSizes keeps a reconcile from undoing what the group's schedule has done.
func (p *planner) withoutScheduledSizes(enforced nodegroup.Set, group rack.GroupView) nodegroup.Set {
	if !p.reconciling() {
		return enforced
	}
	minimum, maximum := scheduledSizes(p.cluster, group)
	enforced = maps.Clone(enforced)
	maps.DeleteFunc(enforced, func(attribute nodegroup.Attribute, _ bool) bool {
		return attribute == nodegroup.MinSize && minimum || attribute == nodegroup.MaxSize && maximum
	})
	return enforced
}

// sizesWhileAsleep are those of the replacement of a group that is asleep. It stays empty only if it
// inherits a schedule to wake it.
func (p *planner) sizesWhileAsleep(old rack.GroupView, spec nodegroup.Spec) rack.Sizes {
	if len(p.cluster.ScalingGroups[old.Name].Schedules) > 0 {
		p.warn(rack.Finding{
			Code: "group_asleep", Resource: groupResource(old.Name),
			Message: "node group " + old.Name + " is asleep, so its replacement starts no node, and its settings stay untried until the schedule wakes it",
		})
		return rack.Sizes{Max: spec.Sizes.Max}
	}
	p.warnOfWaking(old, spec.Goal(nodegroup.All()))
	return spec.Sizes
}

// withSchedule gives a missing system group the scheduled actions of the one that it copies. While those keep
// that group empty it stays empty too, since one node would let the autoscaler wake the whole rack.
func (p *planner) withSchedule(spec nodegroup.Spec, m model) model {
	if len(p.cluster.ScalingGroups[m.Name].Schedules) == 0 {
		return m
	}
	m.schedulesOf = m.Name
	sibling := p.group(m.Name)
	if minimum, _ := scheduledSizes(p.cluster, sibling); minimum && sibling.Sizes.Desired == 0 {
		m.Sizes = rack.Sizes{Max: spec.Sizes.Max}
		p.warn(rack.Finding{
			Code: "group_asleep", Resource: groupResource(spec.Key.String()),
			Message: "the rack is asleep, so node group " + spec.Key.String() + " starts no node, and stays untried until the schedule wakes it",
		})
	}
	return m
}

// turnsKarpenterOn reports whether the values turn Karpenter on.
func (in Input) turnsKarpenterOn() bool {
	return params.KarpenterEnabled.Of(in.After.Values) && !params.KarpenterEnabled.Of(in.Rack.Values)
}

// warnOfSchedulesUnderKarpenter names the scheduled actions that Convox would remove here, and that rackd keeps.
func (p *planner) warnOfSchedulesUnderKarpenter() {
	if !p.turnsKarpenterOn() {
		return
	}
	var scheduled []string
	for _, group := range p.liveGroups() {
		if group.Kind == rack.RoleSystem && len(p.cluster.ScalingGroups[group.Name].Schedules) > 0 {
			scheduled = append(scheduled, group.Name)
		}
	}
	if len(scheduled) > 0 {
		p.warn(rack.Finding{
			Code: "schedule_under_karpenter", Remedy: "delete them with aws autoscaling delete-scheduled-action",
			Message: "these system node groups keep their scheduled actions, and one that empties them stops the Karpenter controller " +
				"while the pools' nodes keep running: " + wording.Some(scheduled),
		})
	}
}

func (p *planner) warnOfWaking(group rack.GroupView, goal rack.GroupUpdate) {
	if asleep(group) && goal.Min != nil && *goal.Min > 0 {
		p.warn(rack.Finding{
			Code: "wakes_group", Resource: groupResource(group.Name),
			Message: "node group " + group.Name + " is asleep, with a maximum of 0, and this change starts " + wording.Count(*goal.Min, "node") + " for it",
		})
	}
}

// warnOfUnreadSchedules says what the plan could not find out about the groups that it replaces, creates again or leaves asleep.
func (p *planner) warnOfUnreadSchedules(live layout) {
	if !p.cluster.SchedulesDenied {
		return
	}
	finding := rack.Finding{Code: "schedules_unknown", Remedy: "allow rackd autoscaling:DescribeScheduledActions and autoscaling:PutScheduledUpdateGroupAction"}
	_, hasSibling := p.sibling(live)
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		if key, _ := nodegroup.ParseName(p.Rack, made.Group.Name); made.Replaces != "" || key.System() && hasSibling {
			finding.Message = "rackd may not read the scheduled actions of Auto Scaling groups, so a node group that it replaces or creates again loses any that it had"
			p.warn(finding)
			return
		}
	}
	if p.reconciling() && slices.ContainsFunc(groupsInUse(p.Rack, p.cluster), asleep) {
		finding.Message = "rackd may not read the scheduled actions of Auto Scaling groups, so it assumes that one has set each maximum of 0, and leaves those"
		p.warn(finding)
	}
}
