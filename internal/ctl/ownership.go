package ctl

import (
	"context"
	"strings"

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

func (c *cli) exportCommand() *cobra.Command {
	var format string
	cmd := c.onRack(&cobra.Command{
		Use:   "export",
		Short: "Print the command that gives Convox the rack's values",
		Long: `Print the "convox rack params set" command that gives Convox the rack's values, so that its next apply
keeps them. Standard error gets a warning for each value that Convox cannot hold.`,
		Example: `  rackctl export -r my-rack --format convox`,
	}, func(ctx context.Context, rack string, _ []string) error {
		resp, err := c.api.ExportRackWithResponse(ctx, rack, &client.ExportRackParams{Format: &format})
		if err != nil {
			return err
		}
		for _, warning := range resp.JSON200.Warnings {
			c.stderr.Level(client.LevelWarning, warning.Message)
		}
		if c.format == formatJSON {
			return c.answer(resp.JSON200, nil)
		}
		return c.stdout.Copy(strings.NewReader(resp.JSON200.Command + "\n"))
	})
	cmd.Flags().StringVar(&format, "format", "convox", "convox is the only one")
	completeFlag(cmd, "format", words("convox"))
	return cmd
}
