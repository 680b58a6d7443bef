package rack

import (
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/k8s"
)

// Empty reports whether the update would change nothing.
func (u GroupUpdate) Empty() bool {
	return u.Min == nil && u.Desired == nil && u.Max == nil && u.Pace == nil &&
		len(u.SetLabels)+len(u.RemoveLabels)+len(u.SetTaints)+len(u.RemoveTaints) == 0
}

// Pace is the group's update configuration.
func (g NodeGroup) Pace() Pace {
	if g.MaxUnavailablePercent > 0 {
		return Pace{Percent: g.MaxUnavailablePercent}
	}
	return Pace{Nodes: max(1, g.MaxUnavailable)}
}

// Cap is the lowest maximum that removes none of the group's nodes, of which Kubernetes shows that
// many, and that EKS accepts. It is never above the maximum that the group has.
func (g NodeGroup) Cap(nodes int) int {
	return min(g.Sizes.Max, max(1, g.Sizes.Desired, nodes, g.MaxUnavailable))
}

// Toward is the one call that takes the group to the goal, and is empty if it is there already.
// The desired size never falls: it rises to the minimum, and the maximum stays at or above it.
func (g NodeGroup) Toward(goal GroupUpdate) GroupUpdate {
	sizes := g.Sizes
	if goal.Min != nil {
		sizes.Min = *goal.Min
	}
	if goal.Max != nil {
		sizes.Max = *goal.Max
	}
	sizes.Desired = max(sizes.Desired, sizes.Min)
	sizes.Max = max(sizes.Max, sizes.Desired)

	changed := func(old, value int) *int {
		if old == value {
			return nil
		}
		return &value
	}
	call := GroupUpdate{
		Min:     changed(g.Sizes.Min, sizes.Min),
		Desired: changed(g.Sizes.Desired, sizes.Desired),
		Max:     changed(g.Sizes.Max, sizes.Max),
	}
	if goal.Pace != nil && *goal.Pace != g.Pace() {
		call.Pace, call.UpdateStrategy = goal.Pace, g.UpdateStrategy
	}
	for key, value := range goal.SetLabels {
		if live, ok := g.Labels[key]; !ok || live != value {
			call.SetLabels = withLabel(call.SetLabels, key, value)
		}
	}
	for _, key := range goal.RemoveLabels {
		if _, ok := g.Labels[key]; ok {
			call.RemoveLabels = append(call.RemoveLabels, key)
		}
	}
	for _, taint := range goal.SetTaints {
		if !slices.Contains(g.Taints, taint) {
			call.SetTaints = append(call.SetTaints, taint)
		}
	}
	for _, taint := range goal.RemoveTaints {
		if i := slices.IndexFunc(g.Taints, taint.Overwrites); i >= 0 {
			call.RemoveTaints = append(call.RemoveTaints, g.Taints[i])
		}
	}
	return call
}

// Inverse is the goal that brings back what the group has now, wherever goal would change it.
// It leaves the desired size out, since that is never lowered.
func (g NodeGroup) Inverse(goal GroupUpdate) GroupUpdate {
	call := g.Toward(goal)
	var back GroupUpdate
	if call.Min != nil {
		back.Min = new(g.Sizes.Min)
	}
	if call.Max != nil {
		back.Max = new(g.Sizes.Max)
	}
	if call.Pace != nil {
		back.Pace = new(g.Pace())
	}
	for _, key := range append(slices.Sorted(maps.Keys(call.SetLabels)), call.RemoveLabels...) {
		if old, ok := g.Labels[key]; ok {
			back.SetLabels = withLabel(back.SetLabels, key, old)
		} else {
			back.RemoveLabels = append(back.RemoveLabels, key)
		}
	}
	for _, taint := range slices.Concat(call.SetTaints, call.RemoveTaints) {
		if i := slices.IndexFunc(g.Taints, taint.Overwrites); i >= 0 {
			back.SetTaints = append(back.SetTaints, g.Taints[i])
		} else {
			back.RemoveTaints = append(back.RemoveTaints, taint)
		}
	}
	return back
}

// Updated is the group as it will be once it has reached the goal.
func (g NodeGroup) Updated(goal GroupUpdate) NodeGroup {
	call := g.Toward(goal)
	for size, value := range map[*int]*int{&g.Sizes.Min: call.Min, &g.Sizes.Desired: call.Desired, &g.Sizes.Max: call.Max} {
		if value != nil {
			*size = *value
		}
	}
	if call.Pace != nil {
		g.MaxUnavailable, g.MaxUnavailablePercent = call.Pace.Nodes, call.Pace.Percent
	}
	g.Labels = maps.Clone(g.Labels)
	for key, value := range call.SetLabels {
		g.Labels = withLabel(g.Labels, key, value)
	}
	for _, key := range call.RemoveLabels {
		delete(g.Labels, key)
	}
	touched := slices.Concat(call.SetTaints, call.RemoveTaints)
	g.Taints = slices.DeleteFunc(slices.Clone(g.Taints), func(taint k8s.Taint) bool { return slices.ContainsFunc(touched, taint.Overwrites) })
	g.Taints = append(g.Taints, call.SetTaints...)
	return g
}

func withLabel(labels map[string]string, key, value string) map[string]string {
	if labels == nil {
		labels = map[string]string{}
	}
	labels[key] = value
	return labels
}
