package rack

import "slices"

// GroupChange is an update of a node group in place.
type GroupChange struct {
	// Want is the goal. It has no desired size: that is derived from a fresh read, and only rises.
	Want GroupUpdate `json:"want"`
	// Nodes is how many usable nodes to wait for.
	Nodes int `json:"nodes,omitempty"`
	// OneWay keeps the change through a rollback.
	OneWay bool `json:"one_way,omitempty"`

	Before  *Sizes       `json:"before,omitempty"` // as read before the first write
	Stale   []Issue      `json:"stale,omitempty"`  // the group's issues at that time
	Restore GroupUpdate  `json:"restore,omitzero"` // the goal of the undo
	Call    *GroupUpdate `json:"call,omitempty"`   // the body that belongs to the journal's token
	Raised  bool         `json:"raised,omitempty"` // a desired size went out
}

// NewGroup is a node group to create.
type NewGroup struct {
	Group NodeGroup `json:"group"`
	// Source is the launch template that Group.Template is to be a copy of.
	Source   *Template `json:"source,omitempty"`
	Replaces string    `json:"replaces,omitempty"`
}

// Drain is the emptying of the nodes of some groups, or of one pool.
type Drain struct {
	Groups  []string `json:"groups,omitempty"`
	Pool    string   `json:"pool,omitempty"`
	Percent int      `json:"percent,omitempty"`
	// Homeless are the workloads that had Pending pods before the apply. An undo that takes their
	// new nodes away does not wait for them to find others.
	Homeless []Moving `json:"homeless,omitempty"`

	Cordoned []string `json:"cordoned,omitempty"` // by us, so that an undo frees no other node
	Emptied  []string `json:"emptied,omitempty"`
	Wave     []string `json:"wave,omitempty"`
	Moving   []Moving `json:"moving,omitempty"`  // the owners of the wave's pods
	Returns  int      `json:"returns,omitempty"` // how often the last look has found pods on emptied nodes
}

// Holds reports whether the node is one of those to drain.
func (d Drain) Holds(node Node) bool {
	if d.Pool != "" {
		return node.Pool() == d.Pool
	}
	return slices.Contains(d.Groups, node.Group())
}

// WaveSize is how many nodes of a group or pool of that size are drained at once.
func (d Drain) WaveSize(nodes int) int {
	return max(1, nodes*d.Percent/100)
}

// Moving is a workload as it stood before a wave evicted pods of it. The wave is over when the
// workload is no worse off than that.
type Moving struct {
	Namespace   string `json:"namespace"`
	Owner       Owner  `json:"owner"`
	Ready       int    `json:"ready"`
	Unscheduled int    `json:"unscheduled,omitempty"`
	Evicted     int    `json:"evicted,omitempty"` // in this wave
}

// Owns reports whether the pod is one of the workload's.
func (m Moving) Owns(pod Pod) bool { return m.Namespace == pod.Namespace && m.Owner == pod.Owner }

// ObjectChange is the write or the deletion of a Karpenter object.
type ObjectChange struct {
	Object   Object  `json:"object"`
	Previous *Object `json:"previous,omitempty"` // nil: it did not exist
	// NoWait skips the wait for Ready, for a pool that is on its way out or whose class comes next.
	NoWait bool `json:"no_wait,omitempty"`
	// Rolls names the pool whose nodes Karpenter replaces because of this write.
	Rolls string `json:"rolls,omitempty"`
	// Conflicted names the overlays that were in conflict before the apply.
	Conflicted []string `json:"conflicted,omitempty"`
}

// The controller's settings that rackd edits.
const (
	EnvFeatureGates      = "FEATURE_GATES"
	EnvInterruptionQueue = "INTERRUPTION_QUEUE"
)

// DeploymentChange is an edit of a Deployment in SystemNamespace.
type DeploymentChange struct {
	Edit    DeploymentEdit `json:"edit"`
	Restore DeploymentEdit `json:"restore"`
	// Gate sets the NodeOverlay feature gate, and the undo sets its opposite. It is merged into
	// the live gates at the time of the write, so that the other gates stay as they are.
	Gate *bool `json:"gate,omitempty"`
	// Available, if not zero, is how many replicas make the rollout good enough: a Deployment that
	// was short of replicas before the edit need not be whole after it.
	Available int `json:"available,omitempty"`
}
