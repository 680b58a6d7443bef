package ctl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

// cellWidth is the most of a value that a table shows.
const cellWidth = 48

var titles = map[client.ApplyKind]string{
	client.ApplyKindSet:       "Updating parameters",
	client.ApplyKindVersion:   "Updating version",
	client.ApplyKindRevert:    "Reverting parameters",
	client.ApplyKindReconcile: "Reconciling",
	client.ApplyKindTrim:      "Trimming nodes",
	client.ApplyKindRoll:      "Rolling nodes",
	client.ApplyKindImport:    "Importing values",
}

func addLimit(cmd *cobra.Command, limit *number, standard int) {
	limit.value = &standard
	cmd.Flags().VarP(limit, "limit", "n", "the most rows to show; 0 for all")
}

func (c *cli) appliesCommand() *cobra.Command {
	var status, actor optional
	var limit number
	cmd := c.onRackOrFleet(&cobra.Command{Use: "applies", Short: "List the applies of a rack or of many, newest first"}, func(ctx context.Context, rack string) error {
		if actor.value != nil {
			return errors.New("--actor goes with --selector or --all; for one rack, use rackctl history --actor")
		}
		applies, err := c.readApplies(ctx, rack, (*client.Status)(status.value), *limit.value)
		if err != nil {
			return err
		}
		return showList(c, applies, columns[client.Apply]{header: applyHeader, none: rack + " has no such applies.", row: applyRow})
	}, func(ctx context.Context, selector string) error {
		query := client.ListFleetAppliesParams{Selector: &selector, Status: (*client.Status)(status.value), Actor: actor.value}
		applies, err := collect(*limit.value, func(size *int, cursor *string) (list[client.Apply], error) {
			query.Limit, query.Cursor = size, cursor
			resp, err := c.api.ListFleetAppliesWithResponse(ctx, &query)
			if err != nil {
				return list[client.Apply]{}, err
			}
			return list[client.Apply](*resp.JSON200), nil
		})
		if err != nil {
			return err
		}
		return showList(c, applies, columns[client.Apply]{
			header: append([]string{"RACK"}, applyHeader...),
			none:   "No apply matches.",
			row:    func(a client.Apply) []string { return append([]string{a.Rack}, applyRow(a)...) },
		})
	})
	cmd.Flags().Var(&actor, "actor", "across racks, only the applies of this token or user")
	cmd.Flags().Var(&status, "status", "only applies with this status")
	addLimit(cmd, &limit, 20)
	completeFlag(cmd, "status", words(client.StatusQueued, client.StatusRunning, client.StatusRollingBack, client.StatusSucceeded,
		client.StatusRolledBack, client.StatusNeedsAttention, client.StatusCancelled, client.StatusRejected))
	return cmd
}

var applyHeader = []string{"ID", "STATUS", "CREATED", "TOOK", "ACTOR", "CHANGE"}

func applyRow(a client.Apply) []string {
	took := "-"
	if a.StartedAt != nil && a.FinishedAt != nil {
		took = display.Span(a.FinishedAt.Sub(*a.StartedAt))
	}
	return []string{a.ID, string(a.Status), display.Relative(a.CreatedAt, time.Now()), took, display.Actor(a.Actor, a.OnBehalfOf), summaryOf(a)}
}

func (c *cli) readApplies(ctx context.Context, rack string, status *client.Status, limit int) (list[client.Apply], error) {
	return collect(limit, func(size *int, cursor *string) (list[client.Apply], error) {
		resp, err := c.api.ListAppliesWithResponse(ctx, rack, &client.ListAppliesParams{Status: status, Limit: size, Cursor: cursor})
		if err != nil {
			return list[client.Apply]{}, err
		}
		return list[client.Apply](*resp.JSON200), nil
	})
}

func summaryOf(apply client.Apply) string {
	var parts []string
	if apply.Kind != client.ApplyKindSet && apply.Kind != client.ApplyKindVersion {
		parts = append(parts, string(apply.Kind))
	}
	for _, change := range apply.Changes {
		parts = append(parts, change.Param+"="+display.Value(change.New))
	}
	if parts == nil {
		return "(none)"
	}
	return display.Clip(strings.Join(parts, " "), cellWidth)
}

func (c *cli) watchCommand() *cobra.Command {
	return c.online(&cobra.Command{
		Use:               "watch [ID]",
		Short:             "Follow an apply, or replay one that has ended",
		Long:              "Follow an apply, or replay one that has ended. It exits 0 only if the apply succeeds.\n\nWith no ID, it takes the apply that is running on the rack of -r, or else its newest.",
		ValidArgsFunction: firstArg(c.completion(c.applyIDs)),
	}, func(ctx context.Context, args []string) error {
		id, err := c.applyToWatch(ctx, args)
		if err != nil {
			return err
		}
		resp, err := retry(ctx, c, client.ShortRetry, func() (*client.GetApplyResponse, error) { return c.api.GetApplyWithResponse(ctx, id, nil) })
		if err != nil {
			return err
		}
		apply, p := *resp.JSON200, c.progressOutput()
		p.Line("Apply %s on %s, by %s at %s", apply.ID, apply.Rack, display.Actor(apply.Actor, apply.OnBehalfOf), display.Local(apply.CreatedAt))
		if apply.Reason != "" {
			p.Prose(display.Plain, "Reason: ", apply.Reason)
		}
		p.Changes(apply.Changes)
		return c.waitFor(ctx, apply, titles[apply.Kind], client.StatusSucceeded)
	})
}

func (c *cli) applyToWatch(ctx context.Context, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], checkName("an apply", args[0])
	}
	rack, err := c.rack(ctx)
	if err != nil {
		return "", err
	}
	resp, err := c.api.GetRackWithResponse(ctx, rack)
	if err != nil {
		return "", err
	}
	if live := resp.JSON200.LiveApply; live != nil {
		return *live, nil
	}
	newest, err := c.readApplies(ctx, rack, nil, 1)
	if err != nil {
		return "", err
	}
	if len(newest.Items) == 0 {
		return "", fmt.Errorf("%s has had no apply", rack)
	}
	return newest.Items[0].ID, nil
}

func (c *cli) cancelCommand() *cobra.Command {
	var noWait bool
	cmd := c.online(&cobra.Command{
		Use:               "cancel ID",
		Short:             "Drop a queued apply, or roll back a running one",
		ValidArgsFunction: firstArg(c.completion(c.applyIDs)),
	}, func(ctx context.Context, args []string) error {
		const title = "Cancelling apply"
		if err := checkName("an apply", args[0]); err != nil {
			return err
		}
		resp, err := c.api.CancelApplyWithResponse(ctx, args[0], nil)
		if err != nil {
			return err
		}
		if apply := *resp.JSON202; !noWait && !apply.Status.Ended() {
			return c.waitFor(ctx, apply, title, client.StatusCancelled, client.StatusRolledBack)
		}
		return c.done(resp.JSON202, title)
	})
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return without waiting for the rollback")
	return cmd
}
