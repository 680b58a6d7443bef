package store

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// storedSteps reads an apply's steps, in today's format or in that of the first release.
type storedSteps []rack.Step

func (s *storedSteps) UnmarshalJSON(text []byte) error {
	if err := json.Unmarshal(text, (*[]rack.Step)(s)); err != nil || len(*s) == 0 || (*s)[0].Spec != nil {
		return err
	}
	var old []firstReleaseStep
	if err := json.Unmarshal(text, &old); err != nil {
		return err
	}
	for i := range old {
		if err := old[i].upgrade(&(*s)[i], old); err != nil {
			return err
		}
	}
	return nil
}

// firstReleaseStep has what the first release stored in place of a spec and a state. Its names for
// their fields still hold, so most of it is passed on unread. This file describes that format, and so
// takes no name from today's code.
type firstReleaseStep struct {
	Final      bool   `json:"final"`
	Group      fields `json:"group"`
	NewGroup   fields `json:"new_group"`
	Object     fields `json:"object"`
	Deployment fields `json:"deployment"`
	Drain      fields `json:"drain"`
	Template   string `json:"template"`
	Journal    fields `json:"journal"`
}

// fields is JSON that is foreign to today's types.
type fields map[string]any

func (f fields) at(key string) fields {
	inner, _ := f[key].(map[string]any)
	return inner
}

func (old firstReleaseStep) upgrade(step *rack.Step, plan []firstReleaseStep) (err error) {
	both := fields{"template": old.Template, "issues": old.Journal["issues"]}
	for _, payload := range []fields{old.Group, old.NewGroup, old.Object, old.Deployment} {
		maps.Copy(both, payload)
	}
	if old.Drain != nil {
		both["drain"] = old.upgradedDrain()
		step.Successors = old.successors(plan)
	}
	if old.Final {
		step.Reversibility = rack.Final
	}
	unit := rack.NodesDrained
	switch step.Kind {
	case "set_auth_mode":
		step.Reversibility, step.KeepsParams = rack.Sticky, []string{"karpenter_auth_mode"}
	case "update_node_group":
		if unit = rack.NodesReady; old.Group["one_way"] == true {
			step.Reversibility = rack.Sticky
		}
		step.Title, step.Particulars, _ = strings.Cut(step.Summary, ": ")
	case "create_node_group":
		step.UndoRemoves, step.Retires = true, step.Target
		if replaces, _ := old.NewGroup["replaces"].(string); replaces != "" {
			step.UndoSuccessors = []rack.Successor{{Group: replaces, Of: step.Target}}
		}
		if step.Status == rack.StepPending || step.Status == rack.StepRunning || step.Status == rack.StepDone || step.Status == rack.StepFailed {
			unit = rack.NodesReady
		}
	case "delete_node_group":
		step.Retires = step.Target
	case "uncordon_nodes":
		step.Reversibility, both = rack.Sticky, old.Drain
	case "apply_object":
		step.UndoRemoves = old.Object["previous"] == nil && old.Object.at("object")["kind"] != "NodeOverlay"
	case "create_queue":
		step.UndoRemoves = true
	}
	if step.Progress != nil {
		step.Progress.Unit = unit
	}
	step.Spec, err = json.Marshal(both)
	step.State = step.Spec
	return err
}

func (old firstReleaseStep) upgradedDrain() fields {
	if pool, ok := old.Drain["pool"]; ok {
		old.Drain["pools"] = []any{pool}
	}
	// The drain did not wait for these workloads at all.
	alreadyPending, _ := old.Drain["homeless"].([]any)
	for _, item := range alreadyPending {
		if workload, ok := item.(map[string]any); ok {
			workload["unscheduled"] = math.MaxInt32
		}
	}
	return old.Drain
}

// successors are the new groups that replace those of the step's drain.
func (old firstReleaseStep) successors(plan []firstReleaseStep) (successors []rack.Successor) {
	drained, _ := old.Drain["groups"].([]any)
	for _, other := range plan {
		if replaces, _ := other.NewGroup["replaces"].(string); slices.Contains(drained, any(replaces)) {
			name, _ := other.NewGroup.at("group")["name"].(string)
			minimum, _ := other.NewGroup.at("group").at("sizes")["min"].(float64)
			successors = append(successors, rack.Successor{Group: name, Nodes: int(minimum), Of: replaces})
		}
	}
	return successors
}
