package ctl

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/wording"
)

func (c *cli) driftCommand() *cobra.Command {
	var exitCode bool
	cmd := c.onRackOrFleet(&cobra.Command{Use: "drift", Short: "Compare the values of a rack, or of many, with the cluster"}, func(ctx context.Context, rack string) error {
		resp, err := c.api.GetDriftWithResponse(ctx, rack)
		if err != nil {
			return err
		}
		drift := *resp.JSON200
		if err = c.answer(drift, func(p *display.Printer) { drawDrift(p, rack, drift) }); err == nil && exitCode && len(drift.Differences) > 0 {
			return exitChanges
		}
		return err
	}, func(ctx context.Context, selector string) error { return c.fleetDrift(ctx, selector, exitCode) })
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit 2 if there is drift")
	return cmd
}

func drawDrift(p *display.Printer, rack string, drift client.Drift) {
	if len(drift.Differences) == 0 {
		p.Line("No drift: the cluster of %s matches its values.", rack)
	} else {
		drawDifferences(p, rack, drift.Differences)
		p.Line("To take the cluster's values instead: rackctl import --plan -r %s", rack)
	}
	if len(drift.Surplus) > 0 {
		p.Heading(display.Bold, "Above their minimum, which is not drift")
	}
	for _, surplus := range drift.Surplus {
		runs := wording.Count(surplus.Desired, "node")
		if running := surplus.Running; running != nil && *running < surplus.Desired {
			runs = fmt.Sprintf("%s and has %d more pending", wording.Count(*running, "node"), surplus.Desired-*running)
		}
		p.Line("  %s runs %s, with a minimum of %d", surplus.Group, runs, surplus.Minimum)
	}
	if slices.ContainsFunc(drift.Surplus, func(s client.Surplus) bool { return s.Trimmable }) {
		p.Heading(display.Plain, "To see what a trim would remove: rackctl nodes trim --plan -r "+rack)
	}
}

func drawDifferences(p *display.Printer, rack string, differences []client.Difference) {
	rows := make([][]string, len(differences))
	for i, d := range differences {
		rows[i] = []string{d.Resource, d.Field, cmp.Or(d.Want, "(absent)"), cmp.Or(d.Live, "(absent)")}
	}
	p.Table([]string{"RESOURCE", "FIELD", "WANT", "LIVE"}, rows)
	p.Heading(display.Plain, "To see what would fix it: rackctl reconcile --plan -r "+rack)
}

func (c *cli) reconcileCommand() *cobra.Command {
	var flags changeFlags
	cmd := c.onRack(&cobra.Command{
		Use:   "reconcile",
		Short: "Make the cluster match the rack's values",
		Long:  "Make the cluster match the rack's values. It asks before it replaces nodes or overwrites a hand edit.",
	}, func(ctx context.Context, rack string, _ []string) error {
		return c.runChange(ctx, rack, titles[client.ApplyKindReconcile], flags, client.PlanRequest{Reconcile: true})
	})
	flags.addTo(cmd)
	return cmd
}

func (c *cli) manifestsCommand() *cobra.Command {
	return c.onRack(&cobra.Command{
		Use:         "manifests",
		Short:       "Print a rack's Karpenter objects as YAML",
		Annotations: map[string]string{moreFormats: formatYAML},
	}, func(ctx context.Context, rack string, _ []string) error {
		if c.format == formatJSON {
			resp, err := c.api.ListManifestsWithResponse(ctx, rack)
			if err != nil {
				return err
			}
			return c.answer(resp.JSON200, nil)
		}
		resp, err := c.api.ListManifests(ctx, rack, client.Accept("application/yaml"))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		var document bytes.Buffer
		if _, err := document.ReadFrom(resp.Body); err != nil {
			return err
		}
		if document.Len() == 0 {
			c.stderr.Line("Karpenter is off on %s, so it has no objects.", rack)
		}
		return c.stdout.Copy(&document)
	})
}
