package sandbox

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

const (
	maxSchedules = 125
	cronFields   = 5
)

func (c *Cluster) describeSchedules(call *rpc, g *group) (reply, *refusal) {
	if g == nil {
		return nil, call.noScalingGroup()
	}
	actions, next := page(c.sandbox, g.Schedules, call.form.Get("NextToken"), pageLimit(call.form.Get("MaxRecords"), 50))
	list := parent("ScheduledUpdateGroupActions")
	for _, action := range actions {
		member := parent("member", leaf("AutoScalingGroupName", g.scalingName()), leaf("ScheduledActionName", action.Name))
		for name, size := range map[string]*int{"MinSize": action.Min, "DesiredCapacity": action.Desired, "MaxSize": action.Max} {
			if size != nil {
				member.Children = append(member.Children, number(name, *size))
			}
		}
		for name, at := range map[string]time.Time{"StartTime": action.Start, "EndTime": action.End} {
			if !at.IsZero() {
				member.Children = append(member.Children, leaf(name, at.UTC().Format(time.RFC3339)))
			}
		}
		for name, text := range map[string]string{"Recurrence": action.Recurrence, "TimeZone": action.TimeZone} {
			if text != "" {
				member.Children = append(member.Children, leaf(name, text))
			}
		}
		list.Children = append(list.Children, member)
	}
	if next == "" {
		return call.result(list), nil
	}
	return call.result(list, leaf("NextToken", next)), nil
}

func (*Cluster) putSchedule(call *rpc, g *group) (reply, *refusal) {
	if g == nil {
		return nil, call.noScalingGroup()
	}
	action := rack.ScheduledAction{Name: call.form.Get("ScheduledActionName"), Recurrence: call.form.Get("Recurrence"), TimeZone: call.form.Get("TimeZone")}
	for name, size := range map[string]**int{"MinSize": &action.Min, "DesiredCapacity": &action.Desired, "MaxSize": &action.Max} {
		if value, err := strconv.Atoi(call.form.Get(name)); err == nil {
			*size = &value
		} else if call.form.Has(name) {
			return nil, validationError("%s must be a number.", name)
		}
	}
	for name, at := range map[string]*time.Time{"StartTime": &action.Start, "EndTime": &action.End} {
		var err error
		if *at, err = time.Parse(time.RFC3339, call.form.Get(name)); err != nil && call.form.Has(name) {
			return nil, validationError("%s must be a time.", name)
		}
	}
	if refused := g.putSchedule(action); refused != nil {
		return nil, refused
	}
	return call.result(), nil
}

func (g *group) putSchedule(action rack.ScheduledAction) *refusal {
	others := slices.DeleteFunc(slices.Clone(g.Schedules), func(other rack.ScheduledAction) bool { return other.Name == action.Name })
	above := func(a, b *int) bool { return a != nil && b != nil && *a > *b }
	past := func(at time.Time) bool { return !at.IsZero() && at.Before(time.Now()) }
	switch {
	case action.Name == "" || cmp.Or(action.Min, action.Desired, action.Max) == nil:
		return validationError("A scheduled action needs a name, and at least one of MinSize, MaxSize and DesiredCapacity.")
	case above(action.Min, action.Desired) || above(action.Desired, action.Max) || above(action.Min, action.Max):
		return validationError("Desired capacity must be between the specified min size and max size.")
	case action.Recurrence == "" && action.Start.IsZero():
		return validationError("Scheduled start time must be specified for non-recurrent future update.")
	case action.Recurrence != "" && len(strings.Fields(action.Recurrence)) != cronFields:
		return validationError("Given recurrence string: %.60s is invalid", action.Recurrence)
	case past(action.Start) || past(action.End):
		return validationError("Given start time or end time is in the past.")
	case !action.Start.IsZero() && slices.ContainsFunc(others, func(other rack.ScheduledAction) bool { return other.Start.Equal(action.Start) }):
		return refuse(http.StatusBadRequest, "AlreadyExists", "Scheduled action with this scheduled start time already exists.")
	case len(others) >= maxSchedules:
		return refuse(http.StatusBadRequest, "LimitExceeded", "An Auto Scaling group may have at most %d scheduled actions.", maxSchedules)
	}
	g.Schedules = slices.Concat(others, []rack.ScheduledAction{action})
	slices.SortFunc(g.Schedules, func(a, b rack.ScheduledAction) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// RunSchedule carries out each scheduled action whose name starts with the prefix, as if its time had
// come: the sandbox runs none by itself. Like any scale-in, it drains no node.
func (c *Cluster) RunSchedule(prefix string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := false
	for _, g := range c.state.Groups {
		for _, action := range g.Schedules {
			if strings.HasPrefix(action.Name, prefix) {
				g.NodeGroup = updated(g.NodeGroup, rack.GroupUpdate{Min: action.Min, Desired: action.Desired, Max: action.Max})
				g.StaleDesired, g.StaleMin, found = nil, nil, true
			}
		}
	}
	if !found {
		return fmt.Errorf("a scheduled action of cluster %s whose name starts with %.60q: %w", c.key.name, prefix, errMissing)
	}
	c.advance()
	c.sandbox.changed()
	return nil
}
