package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/wording"
)

func (c *cli) racksCommand() *cobra.Command {
	var search, selector, status optional
	cmd := c.online(&cobra.Command{Use: "racks", Short: "List, add, update and remove racks"}, func(ctx context.Context, _ []string) error {
		query := client.ListRacksParams{Search: search.value, Selector: selector.value, Status: (*client.RackStatus)(status.value)}
		racks, err := c.readRacks(ctx, query)
		if err == nil && c.renewChecks(ctx, racks.Items...) {
			racks, err = c.readRacks(ctx, query)
		}
		if err != nil {
			return err
		}
		none := "No racks. Add one with: rackctl racks add NAME --region REGION"
		if search.value != nil || selector.value != nil || status.value != nil {
			none = "No rack matches."
		}
		return showList(c, racks, columns[client.Rack]{
			header: []string{"NAME", "REGION", "VERSION", "STATUS", "NODES", "DRIFT", "OWNER", "READY", "LAST APPLY", "PROBLEMS"},
			none:   none,
			row:    rackRow,
		})
	})
	cmd.Flags().Var(&search, "search", "only racks whose name contains this")
	cmd.Flags().Var(&selector, "selector", "only racks whose labels match this, such as env=prod,tier!=edge")
	cmd.Flags().Var(&status, "status", "only racks with this status")
	completeFlag(cmd, "status", words(client.RackStatusRunning, client.RackStatusUpdating, client.RackStatusNeedsAttention))
	cmd.AddCommand(c.rackShowCommand(), c.rackAddCommand(), c.rackUpdateCommand(), c.rackRemoveCommand(), c.setVersionCommand())
	return cmd
}

func (c *cli) readRacks(ctx context.Context, query client.ListRacksParams) (list[client.Rack], error) {
	return collect(0, func(size *int, cursor *string) (list[client.Rack], error) {
		query.Limit, query.Cursor = size, cursor
		resp, err := c.api.ListRacksWithResponse(ctx, &query)
		if err != nil {
			return list[client.Rack]{}, err
		}
		return list[client.Rack](*resp.JSON200), nil
	})
}

func statusOf(r client.Rack) string {
	if r.Queued > 0 {
		return fmt.Sprintf("%s (%d queued)", r.Status, r.Queued)
	}
	return string(r.Status)
}

// ownerOf allows for a server of the first release, whose racks have no owner.
func ownerOf(r client.Rack) string { return string(cmp.Or(r.Owner, client.OwnerRackd)) }

func driftOf(check *client.DriftCheck) string {
	if check == nil {
		return "not checked yet"
	}
	found := "none"
	if check.Error != "" {
		found = "unreachable"
	} else if check.Differences > 0 {
		found = wording.Count(check.Differences, "difference")
	}
	if check.Outdated {
		return found + " (before the last apply)"
	}
	return fmt.Sprintf("%s (%s)", found, display.Relative(check.Time, time.Now()))
}

func rackRow(r client.Rack) []string {
	nodes, ready := "-", "-"
	if check := r.LastCheck; check != nil && check.Error == "" {
		nodes = strconv.Itoa(check.Nodes)
		if check.Ready != nil {
			ready = strconv.Itoa(*check.Ready)
		}
	}
	problems := cmp.Or(wording.First(1, problemsOf(r), "", ", and "), "-")
	return []string{r.Name, r.Region, r.Version, statusOf(r), nodes, driftOf(r.LastCheck), ownerOf(r), ready, lastApplyOf(r), problems}
}

func problemsOf(r client.Rack) []string {
	if r.LastCheck == nil || r.LastCheck.Problems == nil {
		return nil
	}
	return *r.LastCheck.Problems
}

func lastApplyOf(r client.Rack) string {
	if r.LastApply == nil {
		return "-"
	}
	return fmt.Sprintf("%s (%s)", r.LastApply.Status, display.Relative(r.LastApply.FinishedAt, time.Now()))
}

// renewChecks checks the racks whose apply has only just ended, and reports whether there were any. The server
// does so too, but a command that follows the apply at once is ahead of it. Of many racks it leaves all to the server.
func (c *cli) renewChecks(ctx context.Context, racks ...client.Rack) bool {
	const most, patience = 5, 5 * time.Second
	racks = slices.DeleteFunc(slices.Clone(racks), func(r client.Rack) bool {
		return r.LastCheck == nil || !r.LastCheck.Outdated || r.LastCheck.Error != "" || r.LiveApply != nil
	})
	if len(racks) == 0 || len(racks) > most {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var checks sync.WaitGroup
	for _, r := range racks {
		checks.Go(func() { _, _ = c.api.GetDriftWithResponse(ctx, r.Name) }) // the rack's last check shows what came of it
	}
	checks.Wait()
	return true
}
