package ctl

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
)

func (c *cli) poolsCommand() *cobra.Command {
	return c.onRack(&cobra.Command{
		Use:   "pools",
		Short: "Show each Karpenter pool's nodes, its use of its limits, and how far a replacement has come",
	}, func(ctx context.Context, rack string, _ []string) error {
		resp, err := c.api.ListPoolsWithResponse(ctx, rack)
		if err != nil {
			return err
		}
		return showList(c, list[client.Pool](*resp.JSON200), columns[client.Pool]{
			header: []string{"POOL", "STATUS", "READY", "TO REPLACE", "USE OF LIMITS"},
			none:   "The cluster of " + rack + " has no Karpenter pools.",
			row:    poolRow,
		})
	})
}

func poolRow(pool client.Pool) []string {
	status, toReplace := "not ready", "unknown"
	if pool.Ready {
		status = "ready"
	}
	switch {
	case pool.NodesToReplace == nil:
	case *pool.NodesToReplace == 0:
		toReplace = "none"
	default:
		toReplace = fmt.Sprintf("%d of %d", *pool.NodesToReplace, max(pool.Nodes, *pool.NodesToReplace))
	}
	limits := each(pool.Limits, func(use client.LimitUse) string {
		return fmt.Sprintf("%s %s/%s (%d%%)", use.Resource, use.Used, use.Limit, use.Percent)
	})
	return []string{pool.Name, status, fmt.Sprintf("%d/%d", pool.ReadyNodes, pool.Nodes), toReplace, cmp.Or(strings.Join(limits, ", "), "no limits")}
}
