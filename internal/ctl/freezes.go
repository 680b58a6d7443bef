package ctl

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

func (c *cli) freezesCommand() *cobra.Command {
	cmd := c.online(&cobra.Command{
		Use:   "freezes",
		Short: "List, create and delete the times when no change starts",
		Long:  "List the freezes that are not over. With -r, list those that select the rack.",
	}, func(ctx context.Context, _ []string) error {
		freezes, err := c.readFreezes(ctx, c.rackFlag.value)
		if err != nil {
			return err
		}
		return showList(c, freezes, columns[client.Freeze]{
			header: []string{"NAME", "RACKS", "STATE", "RECURS", "REASON"},
			none:   "No freezes.",
			row: func(f client.Freeze) []string {
				recurs := "-"
				if f.Schedule != "" {
					recurs = fmt.Sprintf("%s for %s, %s", f.Schedule, f.Duration, f.TimeZone)
				}
				return []string{f.Name, cmp.Or(f.Selector, "all"), periodOf(f), recurs, display.Clip(f.Reason, cellWidth)}
			},
		})
	})
	cmd.AddCommand(c.freezeCreateCommand(), c.freezeDeleteCommand())
	return cmd
}

func (c *cli) readFreezes(ctx context.Context, rack *string) (list[client.Freeze], error) {
	resp, err := c.api.ListFreezesWithResponse(ctx, &client.ListFreezesParams{Rack: rack})
	if err != nil {
		return list[client.Freeze]{}, err
	}
	return list[client.Freeze](*resp.JSON200), nil
}

func (c *cli) freezeNames(ctx context.Context, _ string) ([]string, error) {
	freezes, err := c.readFreezes(ctx, nil)
	return each(freezes.Items, func(f client.Freeze) string { return f.Name }), err
}

// periodOf says when a freeze is in force, now or next.
func periodOf(f client.Freeze) string {
	text := "in force"
	if f.StartsAt != nil {
		text = "from " + display.Local(*f.StartsAt)
	}
	if f.EndsAt == nil {
		return text + ", with no end in sight"
	}
	return text + " until " + display.Local(*f.EndsAt)
}

func (c *cli) freezeCreateCommand() *cobra.Command {
	var (
		request  client.CreateFreezeRequest
		selector optional
		window   windowFlags
	)
	cmd := c.online(&cobra.Command{
		Use:   "create NAME",
		Short: "Stop changes from starting, between two times or on a schedule",
		Example: `  rackctl freezes create incident --until 4h --reason "the database is failing over"
  rackctl freezes create year-end --selector env=prod --from 2026-12-21 --until 2027-01-03 --time-zone Europe/Berlin --reason "holidays"
  rackctl freezes create weekend --schedule "0 17 * * fri" --duration 63h --time-zone America/New_York --reason "nobody is on call"`,
	}, func(ctx context.Context, args []string) (err error) {
		// Either mistake would freeze every rack.
		if c.rackFlag.value != nil || selector.blank() {
			return errors.New("to limit the freeze, give the racks' labels with --selector")
		}
		request.Name, request.Selector = args[0], selector.String()
		if request.From, request.Until, request.TimeZone, err = window.read("--from", "--until"); err != nil {
			return err
		}
		headers := &client.CreateFreezeParams{IdempotencyKey: new(rand.Text())}
		resp, err := retry(ctx, c, client.ShortRetry, func() (*client.CreateFreezeResponse, error) {
			return c.api.CreateFreezeWithResponse(ctx, headers, request)
		})
		if err != nil {
			return withReasonFlag(err)
		}
		f := *resp.JSON201
		selected, unknown := c.readRacks(ctx, client.ListRacksParams{Selector: &f.Selector})
		if unknown == nil && len(selected.Items) == 0 {
			c.stderr.Level(client.LevelWarning, "no rack has labels that match it yet; rackctl racks update --label gives a rack some")
		}
		return c.answer(f, func(p *display.Printer) {
			p.Outcome("Creating freeze "+f.Name, display.Green, "OK")
			p.Line("It is %s.", strings.Replace(periodOf(f), "from", "in force from", 1))
			if names := each(selected.Items, func(r client.Rack) string { return r.Name }); len(names) > 0 {
				p.Line("It selects %s.", display.Clip(strings.Join(names, ", "), 200))
			}
		})
	})
	cmd.Flags().Var(&selector, "selector", "the labels of the racks to freeze, such as env=prod,tier!=edge (default: every rack)")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why; whoever it stops reads this (required)")
	cmd.Flags().Var(&window.first, "from", `a date, "2026-12-24 18:00", RFC 3339, or a span from now (default: now)`)
	cmd.Flags().Var(&window.last, "until", "the same; a date includes that day")
	cmd.Flags().StringVar(&request.Schedule, "schedule", "", "five cron fields that say when a recurring freeze begins; it needs --time-zone")
	cmd.Flags().StringVar(&request.Duration, "duration", "", "how long a recurring freeze lasts, such as 63h")
	window.addZone(cmd)
	return cmd
}

func (c *cli) freezeDeleteCommand() *cobra.Command {
	var reason string
	cmd := c.online(&cobra.Command{
		Use: "delete NAME", Short: "Delete a freeze", ValidArgsFunction: firstArg(c.completion(c.freezeNames)),
	}, func(ctx context.Context, args []string) error {
		if err := checkName("a freeze", args[0]); err != nil {
			return err
		}
		if c.rackFlag.value != nil {
			return errors.New("deleting a freeze lifts it on every rack, so it takes no -r; --override-freeze lets one change through")
		}
		if _, err := c.api.DeleteFreezeWithResponse(ctx, args[0], &client.DeleteFreezeParams{Reason: &reason}); err != nil {
			return withReasonFlag(err)
		}
		return c.done(map[string]string{"deleted": args[0]}, "Deleting freeze "+args[0])
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the audit log (required)")
	return cmd
}
