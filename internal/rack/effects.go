package rack

// Effects are what a plan says that a change will do.
type Effects struct {
	Changes       []Change  `json:"changes,omitempty"`
	Steps         []Step    `json:"steps,omitempty"`
	Warnings      []Finding `json:"warnings,omitempty"`
	Blockers      []Finding `json:"blockers,omitempty"`
	Risks         []Risk    `json:"risks,omitempty"` // not empty: the change needs confirmation
	NodesAdded    int       `json:"nodes_added,omitempty"`
	NodesReplaced int       `json:"nodes_replaced,omitempty"`
	NodesRemoved  int       `json:"nodes_removed,omitempty"` // by which groups shrink, and those of the pools that go
	// NodesPeak is the most nodes that the cluster runs at once. A plan that reads no nodes has the count of the last drift check.
	NodesPeak int      `json:"nodes_peak,omitempty"`
	PodsMoved []string `json:"pods_moved,omitempty"` // NAMESPACE/NAME of each pod that is evicted
	Waves     int      `json:"waves,omitempty"`      // drain waves at the rack's pace
	Cost      *Cost    `json:"cost,omitempty"`
}

// Idle reports whether the change would do nothing, and nothing stands in its way.
func (e Effects) Idle() bool { return len(e.Changes)+len(e.Steps)+len(e.Blockers) == 0 }
