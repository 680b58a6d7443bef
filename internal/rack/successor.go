package rack

import "slices"

// The causes of failure that drains have.
const (
	// FailureSuccessorMissing means that what was to take over from a group or a pool has gone.
	FailureSuccessorMissing FailureCode = "successor_missing"
	// FailureUnschedulable means that the replacement of an evicted pod found no node.
	FailureUnschedulable FailureCode = "pod_unschedulable"
)

// Successor is a node group or a pool that takes the pods of what a step removes. One of Group and Pool is set.
type Successor struct {
	Group string `json:"group,omitempty"`
	Pool  string `json:"pool,omitempty"`
	// Nodes is how many usable nodes make the group Ready.
	Nodes int `json:"nodes,omitempty"`
	// Of names the group whose place it takes, if it takes that of a single one.
	Of string `json:"of,omitempty"`
}

func (s Successor) String() string {
	if s.Pool != "" {
		return Object{Kind: KindNodePool, Name: s.Pool}.ID()
	}
	return "node group " + s.Group
}

// LinkReplacements makes each new group and the one that it replaces successors of each other,
// where the steps do not say so yet. Those that the first release stored never do.
func LinkReplacements(steps []Step) {
	for i, step := range steps {
		made := step.NewGroup
		if made == nil || made.Replaces == "" {
			continue
		}
		if len(step.UndoSuccessors) == 0 {
			steps[i].UndoSuccessors = []Successor{{Group: made.Replaces, Of: made.Group.Name}}
		}
		successor := Successor{Group: made.Group.Name, Nodes: made.Group.Sizes.Min, Of: made.Replaces}
		for j, later := range steps {
			if later.Drain != nil && slices.Contains(later.Drain.Groups, made.Replaces) && !slices.Contains(later.Successors, successor) {
				steps[j].Successors = append(slices.Clip(later.Successors), successor)
			}
		}
	}
}
