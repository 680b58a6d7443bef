package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

func (c *cli) eventsCommand() *cobra.Command {
	var after number
	cmd := c.online(&cobra.Command{Use: "events", Short: "List what has happened in the fleet, oldest first"}, func(ctx context.Context, _ []string) error {
		query := client.ListFleetEventsParams{After: new(int64(*cmp.Or(after.value, new(0))))}
		events, err := collect(0, func(size *int, cursor *string) (list[client.FleetEvent], error) {
			query.Limit, query.Cursor = size, cursor
			resp, err := c.api.ListFleetEventsWithResponse(ctx, &query)
			if err != nil {
				return list[client.FleetEvent]{}, err
			}
			elsewhere := func(e client.FleetEvent) bool { return c.rackFlag.value != nil && e.Rack != *c.rackFlag.value }
			return list[client.FleetEvent]{slices.DeleteFunc(resp.JSON200.Items, elsewhere), resp.JSON200.NextCursor}, nil
		})
		if err != nil {
			return err
		}
		return showList(c, events, columns[client.FleetEvent]{
			header: []string{"SEQ", "TIME", "TYPE", "MESSAGE"},
			none:   "No events.",
			row: func(e client.FleetEvent) []string {
				return []string{fmt.Sprint(e.Seq), display.Local(e.Time), e.Type, e.Data.Message}
			},
		})
	})
	cmd.Flags().Var(&after, "after", "only those after the event with this number")
	return cmd
}
