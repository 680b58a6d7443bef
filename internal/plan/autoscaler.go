package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

const (
	autoscalerResource = "Deployment/" + k8s.AutoscalerName
	// parkedAnnotation holds, on the autoscaler itself, the edit that puts it back.
	parkedAnnotation = "rackd/before-karpenter"
	discoveryFlag    = "--node-group-auto-discovery"
	nodesFlag        = "--nodes"
	balanceFlag      = "--balance-similar-node-groups"
)

// planAutoscaler keeps Cluster Autoscaler off the system and build groups while Karpenter is on, and in charge
// of them while it is off.
func (p *planner) planAutoscaler() {
	switch on := params.KarpenterEnabled.Of(p.After.Values); {
	case !p.reconciling() && !p.names(params.KarpenterEnabled.Name):
	case p.cluster.Autoscaler != nil && on:
		p.parkAutoscaler(*p.cluster.Autoscaler)
	case p.cluster.Autoscaler != nil:
		p.restoreAutoscaler(*p.cluster.Autoscaler)
	case !on && params.KarpenterEnabled.Of(p.Rack.Values):
		p.warn(rack.Finding{
			Code: "autoscaler_missing", Resource: autoscalerResource, Remedy: "install Cluster Autoscaler, or size the groups by hand",
			Message: fmt.Sprintf("the cluster has no Deployment %s in %s, so nothing may add nodes once Karpenter is off", k8s.AutoscalerName, k8s.SystemNamespace),
		})
	}
}

// parkAutoscaler takes the system and build groups from the autoscaler, and stops it if there are no others.
func (p *planner) parkAutoscaler(autoscaler k8s.Workload) {
	container := autoscaler.Container(k8s.AutoscalerName)
	var ours, others []string
	for _, group := range p.liveGroups() {
		for _, name := range group.AutoScalingGroups {
			switch {
			case group.AdditionalBuild: // it needs no flag, and one that it has may stay
			case group.Kind == rack.RoleOther || group.Kind == rack.RoleAdditional:
				others = append(others, nodesFlagOf(group.Sizes, name))
			default:
				ours = append(ours, name)
			}
		}
	}
	command, args := withoutGroups(container.Command, ours), withoutGroups(container.Args, ours)
	if autoscaler.Replicas == 0 || len(command)+len(args) == len(container.Command)+len(container.Args) {
		return
	}
	listed := slices.Concat(command, args)
	others = slices.DeleteFunc(others, func(flag string) bool {
		name := flag[strings.LastIndex(flag, ":"):]
		return slices.ContainsFunc(listed, func(word string) bool { return strings.HasSuffix(word, name) })
	})

	edit := k8s.DeploymentEdit{Replicas: new(0)}
	summary := "stop Cluster Autoscaler"
	if len(others) > 0 || slices.ContainsFunc(listed, func(word string) bool { return strings.HasPrefix(word, nodesFlag) }) {
		edit = k8s.DeploymentEdit{Container: container.Name, Command: &command, Args: new(append(args, others...))}
		summary = "confine Cluster Autoscaler to the node groups other than the system and build groups"
	}
	back, _ := json.Marshal(inverseEdit(autoscaler, edit)) // plain data, which cannot fail
	edit.Annotations = map[string]*string{parkedAnnotation: new(string(back))}
	p.differ(autoscalerResource, "scales_system_groups", false, true)
	p.editAutoscaler(stageParkAutoscaler, autoscaler, edit, summary)
}

// withoutGroups drops the flags through which the autoscaler finds the named Auto Scaling groups.
func withoutGroups(words, groups []string) []string {
	kept := []string{}
	for i := 0; i < len(words); i++ {
		flag, value, joined := strings.Cut(words[i], "=")
		if !joined && i+1 < len(words) {
			value = words[i+1]
		}
		if flag != discoveryFlag && (flag != nodesFlag || !slices.Contains(groups, value[strings.LastIndex(value, ":")+1:])) {
			kept = append(kept, words[i])
		} else if !joined {
			i++
		}
	}
	return kept
}

// restoreAutoscaler undoes rackd's own edit, if there is one, and then makes sure that the autoscaler
// runs and finds the rack's groups. Under Karpenter, Convox gives it no discovery flag.
func (p *planner) restoreAutoscaler(autoscaler k8s.Workload) {
	var edit k8s.DeploymentEdit
	saved, parked := autoscaler.Annotations[parkedAnnotation]
	if !parked && p.reconciling() {
		return
	}
	if parked {
		if json.Unmarshal([]byte(saved), &edit) != nil {
			edit = k8s.DeploymentEdit{}
		}
		edit.Annotations = map[string]*string{parkedAnnotation: nil}
		p.differ(autoscalerResource, "scales_system_groups", true, false)
	}
	if ptr.Deref(edit.Replicas, autoscaler.Replicas) == 0 {
		edit.Replicas = new(1)
	}
	container := autoscaler.Container(cmp.Or(edit.Container, k8s.AutoscalerName))
	command, args := ptr.Deref(edit.Command, container.Command), ptr.Deref(edit.Args, container.Args)
	switch words := slices.Concat(command, args); {
	case p.findsRackGroups(words):
	case slices.Contains(words, "-c"):
		p.warn(rack.Finding{
			Code: "autoscaler_unchanged", Resource: autoscalerResource, Remedy: "check that it covers the system groups",
			Message: "Cluster Autoscaler starts through a shell, so rackd cannot add " + discoveryFlag + " to its command",
		})
	default:
		command, args = p.withDiscovery(command, args)
		edit.Container, edit.Command, edit.Args = container.Name, &command, &args
	}
	if parked || edit.Replicas != nil || edit.Command != nil {
		p.editAutoscaler(stageRestoreAutoscaler, autoscaler, edit, "put Cluster Autoscaler back in charge of the node groups")
	}
}

// findsRackGroups reports whether an autoscaler with that command line will scale each of the rack's groups.
func (p *planner) findsRackGroups(words []string) bool {
	if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, discoveryFlag) }) {
		return true
	}
	// No flag can name a group that does not exist yet.
	creates := slices.ContainsFunc(p.steps, isKind[steps.CreateGroup])
	return !creates && !slices.ContainsFunc(p.liveGroups(), func(group rack.GroupView) bool {
		return group.Kind != rack.RoleOther && !group.Retiring && len(withoutGroups(words, group.AutoScalingGroups)) == len(words)
	})
}

// withDiscovery is the command line with the flags that Convox gives it while Karpenter is off. EKS
// tags every managed group for discovery, so only the flags that name other groups stay.
func (p *planner) withDiscovery(oldCommand, oldArgs []string) (command, args []string) {
	var managed []string
	for _, group := range p.cluster.Groups {
		managed = append(managed, group.AutoScalingGroups...)
	}
	for _, flag := range p.staleFlags() {
		managed = append(managed, flag.scalingGroup...)
	}
	command, args = withoutGroups(oldCommand, managed), withoutGroups(oldArgs, managed)
	flags := []string{discoveryFlag + "=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/" + p.Rack.Cluster}
	if !slices.ContainsFunc(slices.Concat(command, args), func(word string) bool { return strings.HasPrefix(word, balanceFlag) }) {
		flags = append(flags, balanceFlag)
	}
	line := commandLine{command, args}.with(flags...)
	return line.command, line.args
}

func (p *planner) editAutoscaler(when stage, autoscaler k8s.Workload, edit k8s.DeploymentEdit, summary string, diff ...rack.FieldDiff) {
	if edit.Replicas == nil && (edit.Command != nil || edit.Args != nil) {
		p.checkRestart(autoscaler)
	}
	p.add(when, &steps.EditDeployment{Edit: edit, Restore: inverseEdit(autoscaler, edit)}, rack.Step{Target: k8s.AutoscalerName, Summary: summary, Diff: diff})
}

// inverseEdit is the edit that brings back the replicas, command line and annotations that edit changes.
func inverseEdit(live k8s.Workload, edit k8s.DeploymentEdit) k8s.DeploymentEdit {
	back := k8s.DeploymentEdit{Container: edit.Container}
	container := live.Container(edit.Container)
	if edit.Replicas != nil {
		back.Replicas = &live.Replicas
	}
	if edit.Command != nil {
		back.Command = new(append([]string{}, container.Command...))
	}
	if edit.Args != nil {
		back.Args = new(append([]string{}, container.Args...))
	}
	for key := range edit.Annotations {
		if back.Annotations == nil {
			back.Annotations = map[string]*string{}
		}
		back.Annotations[key] = unlessEmpty(live.Annotations[key])
	}
	return back
}
