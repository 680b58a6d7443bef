package ctl

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

// rackDrift is one rack's drift, or why that could not be read.
type rackDrift struct {
	Rack  string        `json:"rack"`
	Drift *client.Drift `json:"drift"`
	Error string        `json:"error,omitempty"`
}

func (d rackDrift) drifted() bool { return d.Drift != nil && len(d.Drift.Differences) > 0 }

// fleetDrift checks each selected rack. One that cannot be read stops no other, and makes the command fail.
func (c *cli) fleetDrift(ctx context.Context, selector string, exitCode bool) error {
	racks, err := c.readRacks(ctx, client.ListRacksParams{Selector: &selector})
	if err != nil {
		return err
	}
	if len(racks.Items) == 0 {
		return errors.New("no rack matches, so none was checked")
	}
	found := make([]rackDrift, len(racks.Items))
	var checks errgroup.Group
	checks.SetLimit(sideBySide)
	for i, r := range racks.Items {
		checks.Go(func() error {
			if resp, err := c.api.GetDriftWithResponse(ctx, r.Name); err == nil {
				found[i] = rackDrift{Rack: r.Name, Drift: resp.JSON200}
			} else {
				found[i] = rackDrift{Rack: r.Name, Error: c.explain(err)}
			}
			return ctx.Err()
		})
	}
	if err := checks.Wait(); err != nil {
		return err
	}
	err = showList(c, list[rackDrift]{Items: found}, columns[rackDrift]{header: []string{"RACK", "DRIFT"}, row: func(d rackDrift) []string {
		if !d.drifted() {
			return []string{d.Rack, cmp.Or(d.Error, "none")}
		}
		resources := slices.Compact(each(d.Drift.Differences, func(field client.Difference) string { return field.Resource }))
		return []string{d.Rack, wording.Count(len(d.Drift.Differences), "field") + " of " + wording.First(3, resources, ", ", " and ")}
	}})
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(found, func(d rackDrift) bool { return d.Error != "" }):
		return errors.New("some racks could not be checked")
	case exitCode && slices.ContainsFunc(found, rackDrift.drifted):
		return exitChanges
	}
	return nil
}
