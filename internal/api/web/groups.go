package web

import (
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

type groupsView struct {
	Draft   *draft
	Groups  []groupChoice
	Version string // of the control plane
	Unread  string // why the groups cannot be listed
	Refusal string
}

// groupChoice is a node group that a trim or a roll can name.
type groupChoice struct {
	groupRow
	Chosen bool
}

// chooseGroups draws the form of a trim or a roll, with the draft's choices in it.
func (c *console) chooseGroups(v *visit, d *draft) error {
	nodes, err := readBriefly(v, d.rack, c.service.Nodes)
	view := groupsView{Draft: d, Version: nodes.KubernetesVersion, Unread: v.explain(err)}
	for _, group := range groupRows(nodes) {
		if group.Kind != rack.RoleOther {
			view.Groups = append(view.Groups, groupChoice{group, slices.Contains(d.Groups, group.Name)})
		}
	}
	f := frame{Title: d.Kind.Traits().Title + " " + d.rack.Name, Rack: &d.rack}
	if d.refusal != nil && d.meanwhile == nil {
		view.Refusal, f.status = d.refusal.Detail, d.status
	}
	return render(v, "groups", f, view)
}
