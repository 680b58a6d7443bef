package web

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// briefReadTimeout is how long a page that has other things to show waits for a cluster.
const briefReadTimeout = 10 * time.Second

type fleetView struct {
	Search string
	Racks  []rack.Rack
	Pager  pager
}

// fleet calls no cloud: node counts and drift are those of each rack's last check.
func (c *console) fleet(v *visit) error {
	search := strings.TrimSpace(v.fields.Get("q"))
	racks, err := c.service.Racks(v.Context(), v.caller, service.RackFilter{Search: search}, v.paging())
	if err != nil {
		return err
	}
	f := frame{Title: "Fleet"}
	if slices.ContainsFunc(racks.Items, func(r rack.Rack) bool { return r.LiveApply != "" }) {
		f.Poll = pollList
	}
	return render(v, "fleet", f, fleetView{search, racks.Items, v.pager(racks.NextCursor)})
}

type rackView struct {
	Zones    []zoneGroups
	Drift    *rack.Drift // nil during an apply, or if the cluster could not be read
	Unread   string      // why it could not
	Sections []section
	Stored   int
}

type zoneGroups struct {
	Name   string // empty for groups whose names include no zone
	Groups []rack.GroupView
}

func (c *console) overview(v *visit) error {
	r, err := c.service.Rack(v.Context(), v.caller, v.rackName())
	if err != nil {
		return err
	}
	f, view := frame{Title: r.Name, Rack: &r}, rackView{Sections: sectionsOf(r.Settings), Stored: len(r.Values)}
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
	groups, err := readBriefly(v, r, c.service.NodeGroups)
	reads.Wait()
	view.Zones, view.Unread = byZone(groups), v.explain(cmp.Or(err, driftErr))
	return render(v, "rack", f, view)
}

// readBriefly reads from a rack's cluster, within briefReadTimeout.
func readBriefly[T any](v *visit, r rack.Rack, read func(context.Context, service.Caller, string) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(v.Context(), briefReadTimeout)
	defer cancel()
	seen, err := read(ctx, v.caller, r.Name)
	if err != nil && ctx.Err() != nil && v.Context().Err() == nil {
		err = rack.Errorf(rack.CodeCloudError, "cluster %q did not answer within %s", r.Cluster, briefReadTimeout)
	}
	return seen, err
}

// byZone puts the zones in alphabetical order, and the groups that have none last.
func byZone(groups []rack.GroupView) []zoneGroups {
	const last = "~"
	roles := []rack.GroupRole{rack.RoleSystem, rack.RoleBuild, rack.RoleOther}
	slices.SortStableFunc(groups, func(a, b rack.GroupView) int {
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
