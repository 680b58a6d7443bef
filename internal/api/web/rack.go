package web

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// briefReadTimeout is how long a page that has other things to show waits for a cluster.
const briefReadTimeout = 10 * time.Second

type fleetView struct {
	Search string
	Racks  []fleetRow
	Pager  pager
}

type fleetRow struct {
	rack.Rack
	Frozen bool
}

// fleet calls no cloud: node counts and drift are those of each rack's last check.
func (c *console) fleet(v *visit) error {
	search := strings.TrimSpace(v.fields.Get("q"))
	racks, err := c.service.Racks(v.Context(), v.caller, service.RackFilter{Search: search}, v.paging())
	if err != nil {
		return err
	}
	freezes, err := c.service.Freezes(v.Context(), v.caller, "")
	if err != nil {
		return err
	}
	inForce := slices.DeleteFunc(freezes, func(f rack.Freeze) bool { return !freeze.PeriodOf(f, time.Now()).InForce })
	rows := make([]fleetRow, len(racks.Items))
	for i, r := range racks.Items {
		rows[i] = fleetRow{r, len(freeze.Selecting(inForce, r.Labels)) > 0}
	}
	f := frame{Title: "Fleet"}
	if slices.ContainsFunc(racks.Items, changing) {
		f.Poll = pollList
	}
	return render(v, "fleet", f, fleetView{search, rows, v.pager(racks.NextCursor)})
}

// changing reports whether an apply is running, or the check that follows one is about to come.
func changing(r rack.Rack) bool {
	return r.LiveApply != "" || r.CheckOutdated && time.Since(r.LastApply.FinishedAt) < time.Minute
}

type rackView struct {
	Nodes     *service.Nodes // nil if the cluster could not be read
	Zones     []zoneGroups
	Drift     *rack.Drift // nil during an apply, or if the cluster could not be read
	Unread    string      // why it could not
	Sections  []section
	Stored    int
	Unmanaged int
	Hold      freeze.Hold
	Freezes   []freezeRow
	Proposals service.Page[rack.Proposal] // the open ones
}

type freezeRow struct {
	rack.Freeze
	freeze.Period
}

// readControls adds the freezes and the proposals that concern the rack.
func (c *console) readControls(v *visit, r rack.Rack, view *rackView) error {
	freezes, err := c.service.Freezes(v.Context(), v.caller, r.Name)
	if err != nil {
		return err
	}
	view.Hold = freeze.On(freezes, r.Labels, time.Now())
	for _, f := range freezes {
		view.Freezes = append(view.Freezes, freezeRow{f, freeze.PeriodOf(f, time.Now())})
	}
	const most = 5
	view.Proposals, err = c.service.Proposals(v.Context(), v.caller, rack.ProposalFilter{Rack: r.Name, Open: true}, service.Paging{Limit: most})
	return err
}

// Trimmable counts the groups that a trim would take nodes from.
func (view rackView) Trimmable() (groups int) {
	if view.Drift == nil {
		return 0
	}
	for _, surplus := range view.Drift.Surplus {
		if surplus.Trimmable {
			groups++
		}
	}
	return groups
}

type zoneGroups struct {
	Name   string // empty for groups whose names include no zone
	Groups []groupRow
}

// groupRow is a node group with what it could move up to. Both are empty unless it is behind.
type groupRow struct {
	rack.GroupView
	NewerVersion, NewerRelease string
}

func groupRows(nodes service.Nodes) []groupRow {
	rows := make([]groupRow, len(nodes.Groups))
	for i, group := range nodes.Groups {
		rows[i].GroupView = group
		switch behind := slices.ContainsFunc(nodes.Behind, func(f rack.Finding) bool { return f.Resource == "nodegroup/"+group.Name }); {
		case !behind:
		case group.KubernetesVersion != nodes.KubernetesVersion:
			rows[i].NewerVersion = nodes.KubernetesVersion
		default:
			rows[i].NewerRelease = group.LatestRelease
		}
	}
	return rows
}

func (c *console) overview(v *visit) error {
	r, err := c.service.Rack(v.Context(), v.caller, v.rackName())
	if err != nil {
		return err
	}
	f, view := frame{Title: r.Name, Rack: &r}, rackView{Sections: sectionsOf(r.Settings), Stored: len(r.Values), Unmanaged: len(unmanagedOf(r.Settings))}
	if err := c.readControls(v, r, &view); err != nil {
		return err
	}
	var (
		reads    sync.WaitGroup
		driftErr error
	)
	if r.LiveApply != "" {
		f.Poll = pollCloud // and what the apply has yet to do is not drift
	} else {
		reads.Go(func() {
			var drift rack.Drift
			if drift, driftErr = readBriefly(v, r, c.service.Drift); driftErr == nil {
				view.Drift = &drift
			}
		})
	}
	nodes, err := readBriefly(v, r, c.service.Nodes)
	reads.Wait()
	if r.LiveApply == "" { // the check that has just been made is newer than the rack's
		r.LastCheck = nil
		if rack.CodeOf(driftErr) == rack.CodeCloudError {
			r.LastCheck = &rack.DriftCheck{Error: driftErr.Error()}
		}
	}
	if view.Unread = v.explain(cmp.Or(err, driftErr)); err == nil {
		view.Nodes, view.Zones = &nodes, byZone(groupRows(nodes))
	}
	return render(v, "rack", f, view)
}

// readBriefly reads from a rack's cluster, within briefReadTimeout.
func readBriefly[T any](v *visit, r rack.Rack, read func(context.Context, service.Caller, string) (T, error)) (T, error) {
	ctx, cancel := service.WithPatience(v.Context(), r.Cluster, briefReadTimeout)
	defer cancel()
	seen, err := read(ctx, v.caller, r.Name)
	if err != nil && ctx.Err() != nil && v.Context().Err() == nil {
		err = context.Cause(ctx)
	}
	return seen, err
}

// byZone puts the zones in alphabetical order, and the groups that have none last.
func byZone(groups []groupRow) []zoneGroups {
	const last = "~"
	roles := []rack.GroupRole{rack.RoleSystem, rack.RoleBuild, rack.RoleAdditional, rack.RoleOther}
	slices.SortStableFunc(groups, func(a, b groupRow) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.Zone, last), cmp.Or(b.Zone, last)), slices.Index(roles, a.Kind)-slices.Index(roles, b.Kind))
	})
	var zones []zoneGroups
	for _, group := range groups {
		if len(zones) == 0 || zones[len(zones)-1].Name != group.Zone {
			zones = append(zones, zoneGroups{Name: group.Zone})
		}
		zone := &zones[len(zones)-1]
		zone.Groups = append(zone.Groups, group)
	}
	return zones
}

// registered is the rack of that id, or nil if it has been removed. Another may have taken its name.
func (c *console) registered(v *visit, name string, id int64) (*rack.Rack, error) {
	r, err := c.service.Rack(v.Context(), v.caller, name)
	if err == nil && r.ID == id {
		return &r, nil
	}
	if rack.CodeOf(err) == rack.CodeNotFound {
		err = nil
	}
	return nil, err
}
