package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func limitsText(sizes rack.Sizes) string { return fmt.Sprintf("%d:%d", sizes.Min, sizes.Max) }

func nodesFlagOf(sizes rack.Sizes, scalingGroup string) string {
	return nodesFlag + "=" + limitsText(sizes) + ":" + scalingGroup
}

// commandLine is that of the autoscaler's container.
type commandLine struct{ command, args []string }

func (c commandLine) words() []string { return slices.Concat(c.command, c.args) }

// limitsOf is the MIN:MAX of the flag that names one of the Auto Scaling groups, or "".
func (c commandLine) limitsOf(scalingGroups []string) string {
	for _, word := range c.words() {
		value := strings.TrimPrefix(word, nodesFlag+"=")
		if i := strings.LastIndex(value, ":"); i >= 0 && slices.Contains(scalingGroups, value[i+1:]) {
			return value[:i]
		}
	}
	return ""
}

func (c commandLine) has(flag string) bool {
	return slices.ContainsFunc(c.words(), func(word string) bool { return word == flag || strings.HasPrefix(word, flag+"=") })
}

// without drops the discovery flag too.
func (c commandLine) without(scalingGroups []string) commandLine {
	return commandLine{withoutGroups(c.command, scalingGroups), withoutGroups(c.args, scalingGroups)}
}

func (c commandLine) with(flags ...string) commandLine {
	if len(c.command) > 0 && len(c.args) == 0 {
		return commandLine{slices.Concat(c.command, flags), c.args}
	}
	return commandLine{c.command, slices.Concat(c.args, flags)}
}

// needsFlag reports whether only a flag of its own gives the group to the autoscaler. Additional build groups do without.
func (p *planner) needsFlag(key nodegroup.Key) bool {
	return key.Additional() && !key.Build && params.KarpenterEnabled.Of(p.After.Values) && p.cluster.Autoscaler != nil
}

// setsFlag reports whether the request decides the flag of an additional group that stays.
func (p *planner) setsFlag(key nodegroup.Key) bool {
	change := p.changeOf(key)
	return change.After.Exists() && (change.Enforced[nodegroup.MinSize] || p.names(params.KarpenterEnabled.Name))
}

// flagChange is the flag of one additional group, as limits before and after. Empty limits mean no flag.
type flagChange struct {
	group        string
	scalingGroup []string
	old, limits  string
	gone         bool // the group was deleted before this change
}

// planAutoscalerFlags keeps the --nodes flags of the additional groups in step with the groups.
func (p *planner) planAutoscalerFlags() {
	if !p.scope.Karpenter {
		return
	}
	stale := p.staleFlags()
	if len(stale)+len(p.drained) == 0 && !slices.ContainsFunc(p.groups, func(change nodegroup.Change) bool { return change.Key.Additional() }) {
		return
	}
	on := params.KarpenterEnabled.Of(p.After.Values)
	if p.cluster.Autoscaler == nil {
		p.warnOfUnscaledGroups()
		return
	}
	after := newProjection(p.Rack, p.cluster)
	for _, step := range p.stepsInOrder() {
		if step.Stage < int(stageAutoscalerFlags) {
			after.prepare(step)
		}
	}
	autoscaler := *after.cluster.Autoscaler
	container := autoscaler.Container(k8s.AutoscalerName)
	line := commandLine{container.Command, container.Args}
	if line.has(discoveryFlag) && (!on || autoscaler.Replicas > 0) { // it finds every group by itself
		return
	}
	changes, needed := p.flagChanges(Groups(p.takingOver(), after.cluster), line, on)
	changes = append(stale, changes...)
	starts := needed && on && autoscaler.Replicas == 0
	switch {
	case len(changes) == 0 && !starts:
	case line.has("-c"):
		p.warn(rack.Finding{
			Code: "autoscaler_unchanged", Resource: autoscalerResource, Remedy: "check that it covers the additional groups, at their sizes",
			Message: "Cluster Autoscaler starts through a shell, so rackd cannot change its " + nodesFlag + " flags",
		})
	default:
		p.editFlags(autoscaler, changes, starts)
	}
}

// staleFlags finds the flags of additional groups that someone has deleted, if the request decides those flags.
// The autoscaler cannot describe such a group, which can keep it from scaling any other.
func (p *planner) staleFlags() (stale []flagChange) {
	if p.cluster.Autoscaler == nil {
		return nil
	}
	container := p.cluster.Autoscaler.Container(k8s.AutoscalerName)
	line := commandLine{container.Command, container.Args}
	for _, word := range line.words() {
		scalingGroup := []string{word[strings.LastIndex(word, ":")+1:]}
		name, key, ours := nodegroup.AdditionalOf(p.takingOver(), scalingGroup[0])
		if ours && p.group(name).Name == "" && (p.reconciling() || p.names(nodegroup.EnabledBy(key)) || p.names(params.KarpenterEnabled.Name)) {
			stale = append(stale, flagChange{group: name, scalingGroup: scalingGroup, old: line.limitsOf(scalingGroup), gone: true})
		}
	}
	return stale
}

// flagChanges compares the flags with the groups as the plan leaves them. It also reports whether the request
// decides the flag of a group that needs one, and so calls for a running autoscaler.
func (p *planner) flagChanges(groups []rack.GroupView, line commandLine, karpenterOn bool) (changes []flagChange, needed bool) {
	inUse := p.layout().byKey
	for _, group := range groups {
		key := nodegroup.KeyOf(group)
		if !key.Additional() || len(group.AutoScalingGroups) == 0 {
			continue
		}
		change := flagChange{group: group.Name, scalingGroup: group.AutoScalingGroups, old: line.limitsOf(group.AutoScalingGroups)}
		isNew := p.group(group.Name).Name == ""
		// Without Karpenter, an autoscaler that lists its groups gets the new ones too.
		listed := line.limitsOf(inUse[key].AutoScalingGroups) != "" || !karpenterOn && line.has(nodesFlag) && inUse[key].Name == ""
		switch {
		case slices.Contains(p.drained, group.Name):
		case (isNew || inUse[key].Name == group.Name && p.setsFlag(key)) && (listed || p.needsFlag(key)):
			sizes := group.Sizes
			if p.setsFlag(key) {
				sizes = p.changeOf(key).After.Sizes
			}
			change.limits, needed = limitsText(sizes), needed || p.needsFlag(key)
		default:
			continue
		}
		if change.old != change.limits {
			changes = append(changes, change)
		}
	}
	return changes, needed
}

// editFlags plans the edit. Under Karpenter the autoscaler runs only while it has a group to scale.
func (p *planner) editFlags(autoscaler k8s.Workload, changes []flagChange, starts bool) {
	container := autoscaler.Container(k8s.AutoscalerName)
	line := commandLine{container.Command, container.Args}
	var diff []rack.FieldDiff
	for _, change := range changes {
		if line = line.without(change.scalingGroup); change.limits != "" {
			line = line.with(nodesFlag + "=" + change.limits + ":" + change.scalingGroup[0])
		}
		field := rack.FieldDiff{Path: "nodes." + change.group, Old: change.old, New: change.limits}
		if diff = append(diff, field); change.gone || p.group(change.group).Name != "" && change.limits != "" {
			p.differ(autoscalerResource, field.Path, cmp.Or(field.New, "absent"), cmp.Or(field.Old, "absent"))
		}
	}
	edit := k8s.DeploymentEdit{Container: container.Name}
	switch {
	case starts:
		// It was stopped with whatever flags it had.
		for _, group := range p.liveGroups() {
			if group.Kind == rack.RoleSystem || group.Kind == rack.RoleBuild {
				line = line.without(group.AutoScalingGroups)
			}
		}
		edit.Replicas = new(1)
		p.differ(autoscalerResource, "replicas", 1, 0)
	case params.KarpenterEnabled.Of(p.After.Values) && autoscaler.Replicas > 0 && !line.has(nodesFlag):
		edit.Replicas = new(0)
	}
	if edit.Replicas != nil {
		diff = append(diff, rack.FieldDiff{Path: "replicas", Old: fmt.Sprint(autoscaler.Replicas), New: fmt.Sprint(*edit.Replicas)})
	}
	edit.Command, edit.Args = &line.command, &line.args
	p.editAutoscaler(stageAutoscalerFlags, autoscaler, edit, "give Cluster Autoscaler the additional node groups and their limits", diff...)
}

// warnOfUnscaledGroups is for a cluster with no autoscaler that rackd knows.
func (p *planner) warnOfUnscaledGroups() {
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		key, _ := nodegroup.ParseName(p.takingOver(), made.Group.Name)
		sizes := made.Group.Sizes
		if key.Additional() && made.Replaces == "" && sizes.Max > sizes.Min && len(autoscalersOf(p.cluster)) == 0 {
			p.warn(rack.Finding{
				Code: "autoscaler_missing", Resource: groupResource(made.Group.Name), Remedy: "install Cluster Autoscaler, or size the group through min_size",
				Message: "the cluster has no Cluster Autoscaler, so node group " + made.Group.Name + " will stay at its minimum",
			})
		}
	}
}
