package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

const (
	autoscalerResource = "Deployment/" + rack.AutoscalerName
	// parkedAnnotation holds, on the autoscaler itself, the edit that puts it back.
	parkedAnnotation = "rackd/before-karpenter"
	discoveryFlag    = "--node-group-auto-discovery"
	nodesFlag        = "--nodes"
)

// planAutoscaler keeps Cluster Autoscaler off the rack's groups while Karpenter is on.
func (p *planner) planAutoscaler() {
	on := params.KarpenterEnabled.Of(p.After.Values)
	if p.cluster.Autoscaler == nil || on == params.KarpenterEnabled.Of(p.Rack.Values) && !p.reconciling() {
		return
	}
	if on {
		p.parkAutoscaler(*p.cluster.Autoscaler)
	} else {
		p.restoreAutoscaler(*p.cluster.Autoscaler)
	}
}

// parkAutoscaler confines the autoscaler to the groups that are not the rack's, or stops it if
// there are none.
func (p *planner) parkAutoscaler(autoscaler rack.Workload) {
	container := autoscaler.Container(rack.AutoscalerName)
	var ours, others []string
	for _, group := range Groups(p.Rack, p.cluster) {
		for _, name := range group.AutoScalingGroups {
			if group.Kind == rack.RoleOther {
				others = append(others, fmt.Sprintf("%s=%d:%d:%s", nodesFlag, group.Sizes.Min, group.Sizes.Max, name))
			} else {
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

	edit := rack.DeploymentEdit{Replicas: new(0)}
	summary := "stop Cluster Autoscaler"
	if len(others) > 0 || slices.ContainsFunc(listed, func(word string) bool { return strings.HasPrefix(word, nodesFlag) }) {
		edit = rack.DeploymentEdit{Container: container.Name, Command: &command, Args: new(append(args, others...))}
		summary = "confine Cluster Autoscaler to the node groups that are not the rack's own"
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

func (p *planner) restoreAutoscaler(autoscaler rack.Workload) {
	var edit rack.DeploymentEdit
	saved, parked := autoscaler.Annotations[parkedAnnotation]
	switch {
	case parked && json.Unmarshal([]byte(saved), &edit) == nil:
		edit.Annotations = map[string]*string{parkedAnnotation: nil}
		p.differ(autoscalerResource, "scales_system_groups", true, false)
	case p.reconciling():
		return
	case autoscaler.Replicas == 0: // it was stopped before rackd adopted the rack
		edit.Replicas = new(1)
	default:
		p.warn(rack.Finding{
			Code: "autoscaler_unchanged", Resource: autoscalerResource,
			Message: "Cluster Autoscaler is left as it is, since rackd did not change it: check that it covers the system groups",
		})
		return
	}
	p.editAutoscaler(stageRestoreAutoscaler, autoscaler, edit, "put Cluster Autoscaler back in charge of the node groups")
}

func (p *planner) editAutoscaler(when stage, autoscaler rack.Workload, edit rack.DeploymentEdit, summary string) {
	p.add(when, rack.Step{
		Kind: rack.StepEditDeployment, Target: rack.AutoscalerName, Summary: summary,
		Deployment: &rack.DeploymentChange{Edit: edit, Restore: inverseEdit(autoscaler, edit)},
	})
}

// inverseEdit is the edit that brings back the replicas, command line and annotations that edit changes.
func inverseEdit(live rack.Workload, edit rack.DeploymentEdit) rack.DeploymentEdit {
	back := rack.DeploymentEdit{Container: edit.Container}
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
