package rack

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
	// Unseen means that EKS has accepted the group, and no read has shown it yet.
	Unseen bool `json:"unseen,omitempty"`
}
