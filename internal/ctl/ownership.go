package ctl

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
)

func (c *cli) importCommand() *cobra.Command {
	var flags changeFlags
	cmd := c.onRack(&cobra.Command{
		Use:   "import",
		Short: "Make the rack's values match its cluster",
		Long: `Make the rack's values match its cluster, as after a change that Convox has made. It writes nothing to
the cluster, and keeps the values that a cluster cannot show. It also takes over unmanaged parameters.`,
		Example: `  rackctl import -r my-rack --plan
  rackctl import -r my-rack --reason "Convox changed node_type"`,
	}, func(ctx context.Context, rack string, _ []string) error {
		return c.runChange(ctx, rack, titles[client.ApplyKindImport], flags, client.PlanRequest{Import: true})
	})
	flags.addTo(cmd)
	return cmd
}
