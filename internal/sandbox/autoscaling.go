package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

// scalingOps run under the cluster's lock. The group is nil if the call names none that exists.
var scalingOps = map[string]func(*Cluster, *rpc, *group) (reply, *refusal){
	"DescribeAutoScalingGroups":           (*Cluster).describeScalingGroup,
	"CreateOrUpdateTags":                  (*Cluster).tagScalingGroup,
	"DeleteTags":                          (*Cluster).untagScalingGroup,
	"DescribeScheduledActions":            (*Cluster).describeSchedules,
	"PutScheduledUpdateGroupAction":       (*Cluster).putSchedule,
	"SetDesiredCapacity":                  (*Cluster).setDesiredCapacity,
	"TerminateInstanceInAutoScalingGroup": (*Cluster).terminateInstance,
}

var scalingBusy = refuse(http.StatusBadRequest, "ScalingActivityInProgress", "Scaling activity is in progress and blocks this action")

func validationError(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "ValidationError", format, args...)
}

func (g *group) scalingName() string { return "eks-" + g.Name + "-" + digest(g.Name)[:8] }

// instancePrefix starts the ids of the cluster's instances, so that a call about one that is gone
// still counts as the cluster's.
func (c *Cluster) instancePrefix() string {
	return "i-0" + digest(c.key.String() + "/" + c.key.name)[:8]
}

// scalingName is the Auto Scaling group that a call names, in whichever way its operation does.
func (call *rpc) scalingName() string {
	return cmp.Or(call.form.Get("AutoScalingGroupName"), call.form.Get("AutoScalingGroupNames.member.1"), call.form.Get("Tags.member.1.ResourceId"))
}

func (call *rpc) noScalingGroup() *refusal {
	return validationError("AutoScalingGroup name not found - %s", call.scalingName())
}

// scalingTarget finds the cluster and the node group that a call is about.
func (s *Sandbox) scalingTarget(call *rpc) (_ *Cluster, groupName string) {
	name, id := call.scalingName(), call.form.Get("InstanceId")
	for _, c := range s.Clusters() {
		if c.key.place != call.place || id != "" && !strings.HasPrefix(id, c.instancePrefix()) {
			continue
		}
		if groupName := c.groupOf(name, id); groupName != "" || id != "" {
			return c, groupName
		}
	}
	return nil, ""
}

// groupOf names the node group that has that Auto Scaling group or that instance.
func (c *Cluster) groupOf(scalingName, id string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.state.Groups {
		if g.scalingName() == scalingName || id != "" && slices.ContainsFunc(g.allInstances(), hasID(id)) {
			return g.Name
		}
	}
	return ""
}

func hasID(id string) func(instance) bool { return func(each instance) bool { return each.ID == id } }

func (s *Sandbox) serveScaling(w http.ResponseWriter, call *rpc) {
	op := scalingOps[call.Op]
	c, groupName := s.scalingTarget(call)
	call.Target, call.Mutates, call.Instance = groupName, !strings.HasPrefix(call.Op, "Describe"), call.form.Get("InstanceId")
	if c != nil {
		call.Cluster = c.key.name
	}
	s.run(w, call.exchange, queryProtocol{}, func() (reply, *refusal) {
		if c == nil {
			return op(nil, call, nil)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		answer, refused := op(c, call, c.state.Groups[groupName])
		if call.Mutates {
			s.record(call.exchange, refused)
			c.advance()
		}
		return answer, refused
	})
}

// ScalingGroup describes the Auto Scaling group of a node group. It is no call.
func (c *Cluster) ScalingGroup(groupName string) (rack.ScalingGroup, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.state.Groups[groupName]; g != nil {
		return c.scalingView(g), true
	}
	return rack.ScalingGroup{}, false
}

func (g *group) scalingSizes() rack.Sizes {
	sizes := g.Sizes
	sizes.Min = min(g.StaleMin.or(sizes.Min), sizes.Desired)
	return sizes
}

func (c *Cluster) scalingView(g *group) rack.ScalingGroup {
	view := rack.ScalingGroup{Name: g.scalingName(), Sizes: g.scalingSizes(), Tags: c.scalingTags(g), Schedules: g.Schedules}
	for _, each := range g.allInstances() {
		state := "InService"
		if !each.GoneAt.IsZero() {
			state = "Terminating:Wait"
		} else if !each.Joined && time.Now().Before(each.JoinsAt) {
			state = "Pending"
		}
		view.Instances = append(view.Instances, rack.Instance{ID: each.ID, Zone: g.zoneOf(each), State: state})
	}
	return view
}

func (c *Cluster) describeScalingGroup(call *rpc, g *group) (reply, *refusal) {
	if g == nil {
		return call.result(parent("AutoScalingGroups")), nil
	}
	view, instances, tags := c.scalingView(g), parent("Instances"), parent("Tags")
	for _, tag := range view.Tags {
		tags.Children = append(tags.Children, parent("member", leaf("ResourceId", view.Name), leaf("ResourceType", scalingResource),
			leaf("Key", tag.Key), leaf("Value", tag.Value), leaf("PropagateAtLaunch", strconv.FormatBool(tag.Propagate))))
	}
	for _, each := range view.Instances {
		instances.Children = append(instances.Children,
			parent("member", leaf("InstanceId", each.ID), leaf("AvailabilityZone", each.Zone), leaf("LifecycleState", each.State)))
	}
	return call.result(parent("AutoScalingGroups", parent("member", leaf("AutoScalingGroupName", view.Name),
		number("MinSize", view.Sizes.Min), number("DesiredCapacity", view.Sizes.Desired), number("MaxSize", view.Sizes.Max), instances, tags))), nil
}

func (c *Cluster) setDesiredCapacity(call *rpc, g *group) (reply, *refusal) {
	if g == nil {
		return nil, call.noScalingGroup()
	}
	sizes := g.scalingSizes()
	call.Before, call.After, call.Running = new(sizes), new(sizes), new(len(g.Instances))
	desired, err := strconv.Atoi(call.form.Get("DesiredCapacity"))
	switch {
	case err != nil:
		return nil, validationError("DesiredCapacity must be a number.")
	case c.sandbox.faults.strike(call.Call, Busy) != nil:
		return nil, scalingBusy
	case desired < sizes.Min:
		return nil, validationError("New SetDesiredCapacity value %d is below min value %d for the AutoScalingGroup.", desired, sizes.Min)
	case desired > sizes.Max:
		return nil, validationError("New SetDesiredCapacity value %d is above max value %d for the AutoScalingGroup.", desired, sizes.Max)
	}
	c.setDesired(g, desired)
	call.After.Desired = desired
	return call.result(), nil
}

// terminateInstance takes the worst reading of a repeat: an instance that is already terminating
// lowers the desired size again, and the group then loses another.
func (c *Cluster) terminateInstance(call *rpc, g *group) (reply, *refusal) {
	if g == nil || !slices.ContainsFunc(g.allInstances(), hasID(call.Instance)) {
		return nil, validationError("Instance Id not found - No managed instance found for instance ID: %s", call.Instance)
	}
	all, sizes := g.allInstances(), g.scalingSizes()
	target := all[slices.IndexFunc(all, hasID(call.Instance))]
	call.Node, call.Repeat = target.Node, !target.GoneAt.IsZero()
	call.Before, call.After, call.Running = new(sizes), new(sizes), new(len(g.Instances))
	call.Pods = c.Kube.EvictablePods(call.Node)
	decrement := call.form.Get("ShouldDecrementDesiredCapacity") == "true"
	switch {
	case c.sandbox.faults.strike(call.Call, Busy) != nil:
		return nil, scalingBusy
	case decrement && sizes.Desired <= sizes.Min:
		return nil, validationError("Currently, desiredSize equals minSize (%d). Terminating instance without replacement "+
			"will violate group's min size constraint.", sizes.Min)
	case decrement:
		call.After.Desired--
		c.setDesired(g, call.After.Desired)
	}
	c.terminate(g, call.Instance)
	return call.result(parent("Activity", leaf("AutoScalingGroupName", g.scalingName()), leaf("StatusCode", "InProgress"),
		leaf("Description", "Terminating EC2 instance: "+call.Instance))), nil
}

// setDesired changes the Auto Scaling group's desired size, which EKS shows after a lag.
func (c *Cluster) setDesired(g *group, desired int) {
	g.StaleDesired = &staleSize{g.StaleDesired.or(g.Sizes.Desired), time.Now().Add(c.sandbox.Timing().Lag)}
	g.Sizes.Desired = desired
	if u := c.state.Updates[g.Updating]; u != nil && u.Before != nil {
		u.Before.Sizes.Desired = desired // a failure of that update does not take this back
	}
}

// terminate puts an instance in the lifecycle hook, unless it is there already.
func (c *Cluster) terminate(g *group, id string) {
	if i := slices.IndexFunc(g.Instances, hasID(id)); i >= 0 {
		leaving := g.Instances[i]
		leaving.GoneAt = time.Now().Add(c.sandbox.Timing().Hook)
		g.Instances, g.Terminating = slices.Delete(g.Instances, i, i+1), append(g.Terminating, leaving)
	}
}

// staleSize is an earlier size that one of the two services still shows.
type staleSize struct {
	Size  int
	Until time.Time
}

func (s *staleSize) or(current int) int {
	if s == nil {
		return current
	}
	return s.Size
}

// advanceScaling ends the lags and the lifecycle hooks that are due.
func (p *pass) advanceScaling(g *group) {
	for _, stale := range []**staleSize{&g.StaleDesired, &g.StaleMin} {
		if *stale != nil && p.due((*stale).Until) && !p.delayedBy(g, SizesLag) {
			*stale = nil
		}
	}
	g.Terminating = slices.DeleteFunc(g.Terminating, func(each instance) bool {
		deleting := g.Status == rack.GroupDeleting
		return (deleting || p.due(each.GoneAt) && !p.delayedBy(g, HookHangs)) && p.removeNode(each)
	})
}

// delayedBy reports whether a fault strikes, and then arranges another pass.
func (p *pass) delayedBy(g *group, kind FaultKind) bool {
	if p.strikes(g, kind) == nil {
		return false
	}
	p.retry()
	return true
}
