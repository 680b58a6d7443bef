package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
)

func (c *cli) nodesCommand() *cobra.Command {
	cmd := c.onRack(&cobra.Command{Use: "nodes", Short: "Show, trim and roll a rack's node groups"}, func(ctx context.Context, rack string, _ []string) error {
		resp, err := c.api.ListNodeGroupsWithResponse(ctx, rack)
		if err != nil {
			return err
		}
		err = showList(c, list[client.NodeGroup](*resp.JSON200), columns[client.NodeGroup]{
			header: []string{"GROUP", "KIND", "TYPE", "CAPACITY", "DISK", "READY", "MIN", "MAX", "STATUS", "VERSION", "RELEASE", "NEWEST"},
			none:   "The cluster has no node groups.",
			row:    groupRow,
		})
		for _, group := range resp.JSON200.Items {
			for _, issue := range group.Issues {
				c.stderr.Level(client.LevelWarning, fmt.Sprintf("%s: %s: %s", group.Name, issue.Code, issue.Message))
			}
		}
		return err
	})
	cmd.AddCommand(c.trimCommand(), c.rollCommand())
	return cmd
}

func groupRow(g client.NodeGroup) []string {
	status := strings.ToLower(g.Status)
	if g.Retiring {
		status += ", retiring"
	}
	return []string{
		g.Name, string(g.Kind), g.InstanceType, strings.ToLower(g.CapacityType), fmt.Sprint(g.Disk, "Gi"),
		fmt.Sprintf("%d/%d", g.Ready, g.Desired), strconv.Itoa(g.Min), strconv.Itoa(g.Max), status,
		cmp.Or(g.KubernetesVersion, "-"), cmp.Or(g.ReleaseVersion, "-"), cmp.Or(g.LatestRelease, "unknown"),
	}
}

func (c *cli) trimCommand() *cobra.Command {
	var flags changeFlags
	cmd := c.onRack(&cobra.Command{
		Use:   "trim [GROUP...]",
		Short: "Remove the nodes that groups run above their minimum",
		Long: `Remove the nodes that groups run above their minimum. Each node is drained before it is terminated.

With no GROUP it trims every group that rackd manages, except those that an autoscaler sizes.
To lower a minimum and trim in one apply, use: rackctl params set KEY=VALUE --trim`,
		Example: `  rackctl nodes trim -r my-rack --plan
  rackctl nodes trim -r my-rack --reason "the sale is over"`,
		ValidArgsFunction: unnamed(c.completion(c.nodeGroupNames)),
	}, func(ctx context.Context, rack string, groups []string) error {
		return c.runChange(ctx, rack, titles[client.ApplyKindTrim], flags, client.PlanRequest{Trim: true, Groups: groups})
	})
	flags.addTo(cmd)
	return cmd
}

func (c *cli) rollCommand() *cobra.Command {
	var flags changeFlags
	var release, version optional
	var force bool
	cmd := c.onRack(&cobra.Command{
		Use:   "roll [GROUP...]",
		Short: "Move node groups to a newer image release or Kubernetes version",
		Long: `Move node groups to the newest release of their image, to a named one, or up to the control plane's
Kubernetes version. With no GROUP it rolls every managed group that is behind.

EKS replaces the nodes, one group at a time, and can neither cancel nor undo that. So it asks first.`,
		Example: `  rackctl nodes roll -r my-rack --plan
  rackctl nodes roll -r my-rack --release 1.32.9-20250920
  rackctl nodes roll -r my-rack --kubernetes-version 1.33`,
		ValidArgsFunction: unnamed(c.completion(c.nodeGroupNames)),
	}, func(ctx context.Context, rack string, groups []string) error {
		// An empty flag, as from a variable that is not set, must not stand for the newest release.
		if release.blank() || version.blank() {
			return errors.New("--release and --kubernetes-version must not be empty: give a value, or leave the flag out")
		}
		roll := client.Roll{Groups: groups, Release: release.String(), KubernetesVersion: version.String(), Force: force}
		return c.runChange(ctx, rack, titles[client.ApplyKindRoll], flags, client.PlanRequest{Roll: &roll})
	})
	flags.addTo(cmd)
	cmd.Flags().Var(&release, "release", "the release of the EKS image (default: the newest)")
	cmd.Flags().Var(&version, "kubernetes-version", "the version to move up to, at most the control plane's (default: each group's own)")
	cmd.Flags().BoolVar(&force, "force", false, "have EKS remove the pods that it cannot evict, whatever their disruption budgets say")
	completeFlag(cmd, "release", c.completion(c.latestReleases))
	completeFlag(cmd, "kubernetes-version", cobra.NoFileCompletions)
	return cmd
}
