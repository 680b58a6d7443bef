package rack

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
