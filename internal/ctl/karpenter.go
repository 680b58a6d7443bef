package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
	"github.com/rackd/rackd/internal/wording"
)

func (c *cli) adviceCommand() *cobra.Command {
	return c.onRack(&cobra.Command{
		Use:   "advice",
		Short: "Show what could go wrong with a rack's owner, node groups and Karpenter, and how to fix it",
	}, func(ctx context.Context, rack string, _ []string) error {
		resp, err := c.api.ListAdviceWithResponse(ctx, rack)
		if err != nil {
			return err
		}
		return c.answer(resp.JSON200, func(p *display.Printer) {
			if len(resp.JSON200.Items) == 0 {
				p.Line("No advice for %s.", rack)
				return
			}
			p.Toned(display.Bold, "Advice for %s", rack)
			for _, finding := range resp.JSON200.Items {
				p.Blank()
				p.Finding(display.Yellow, rack, finding)
			}
		})
	})
}

func (c *cli) disruptionCommand() *cobra.Command {
	var zone string
	var from optional
	var nodes number
	cmd := c.onRack(&cobra.Command{
		Use:     "disruption",
		Aliases: []string{"calendar"},
		Short:   "Draw how many nodes Karpenter may disrupt, hour by hour over a week",
	}, func(ctx context.Context, rack string, _ []string) error {
		resp, err := c.api.GetDisruptionWithResponse(ctx, rack, &client.GetDisruptionParams{
			Tz: new(cmp.Or(zone, localZone())), From: from.value, Nodes: nodes.value,
		})
		if err != nil {
			return err
		}
		return c.answer(resp.JSON200, func(p *display.Printer) {
			if len(resp.JSON200.Pools) == 0 {
				p.Line("Karpenter is off on %s, so it disrupts nothing.", rack)
				return
			}
			p.Calendar(*resp.JSON200)
		})
	})
	cmd.Flags().StringVar(&zone, "tz", "", "a time zone such as Europe/Berlin (default: this machine's)")
	cmd.Flags().Var(&from, "from", "the first day, such as 2026-03-01 (default: today)")
	cmd.Flags().Var(&nodes, "nodes", "the size of each pool, as the base of percentages (default: the live sizes)")
	return cmd
}

// localZone is the IANA name of this machine's zone, which the time package does not expose.
func localZone() string {
	name, set := os.LookupEnv("TZ")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, after, isPath := strings.Cut(name, "zoneinfo/"); isPath {
		name = after
	}
	if zone, err := time.LoadLocation(strings.TrimPrefix(name, ":")); err == nil && zone != time.Local {
		return zone.String()
	}
	return "UTC"
}

// inFile puts the file's name where the server's messages say "document". A syntax error is
// described here, where the file's name shows whether it is JSON or YAML.
func inFile(err error, file input.File) error {
	if client.RefusedWith(err, client.CodeInvalid) && strings.Contains(err.Error(), "not valid YAML") {
		err = cmp.Or(file.SyntaxError(), err)
	}
	return reword(err, func(invalid client.InvalidValue) string {
		return file.Name + ": " + strings.TrimPrefix(invalid.Message, "document: ")
	})
}

func completeFile(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func (c *cli) placementCommand() *cobra.Command {
	var limit number
	cmd := c.onRack(&cobra.Command{
		Use:               "placement FILE",
		Short:             "Show which pools and instance types could run a pod",
		Long:              "Show which pools and instance types could run a Pod or a workload, or what rules each pool out.",
		Example:           "  kubectl get deployment web -o yaml | rackctl placement - -r my-rack",
		ValidArgsFunction: firstArg(completeFile),
	}, func(ctx context.Context, rack string, args []string) error {
		file, err := readFile(ctx, args[0])
		if err != nil {
			return err
		}
		resp, err := retry(ctx, c, client.ShortRetry, func() (*client.PlacePodResponse, error) {
			return c.api.PlacePodWithResponse(ctx, rack, client.DocumentRequest{Document: file.Text})
		})
		if err != nil {
			return inFile(err, file)
		}
		placement := resp.JSON200
		return c.answer(placement, func(p *display.Printer) {
			p.Toned(display.Bold, "Placement of %s on %s", placement.Workload, rack)
			for _, pool := range placement.Pools {
				drawPool(p, rack, pool, *limit.value)
			}
			p.Findings(display.Yellow, "Warnings", rack, placement.Warnings)
		})
	})
	addLimit(cmd, &limit, 10)
	return cmd
}

func drawPool(p *display.Printer, rack string, pool client.PoolPlacement, limit int) {
	if pool.RuledOutBy != nil {
		p.Findings(display.Red, "Pool "+pool.Pool+": ruled out", rack, []client.Finding{*pool.RuledOutBy})
		return
	}
	all := len(pool.InstanceTypes)
	p.Heading(display.Green, fmt.Sprintf("Pool %s: %s, cheapest first", pool.Pool, wording.Count(all, "instance type")))
	var rows [][]string
	for _, candidate := range pool.InstanceTypes[:min(cmp.Or(limit, all), all)] {
		price := "unknown"
		if candidate.Price != nil {
			price = fmt.Sprintf("$%.4f", *candidate.Price)
		}
		rows = append(rows, []string{
			"  " + candidate.Name, price, strings.Join(candidate.CapacityTypes, ","), strings.Join(candidate.Zones, ","), strings.Join(candidate.Overlays, ","),
		})
	}
	p.Table([]string{"  TYPE", "HOURLY", "CAPACITY", "ZONES", "OVERLAYS"}, rows)
	if all > len(rows) {
		p.Toned(display.Dim, "  and %d more; --limit 0 shows all", all-len(rows))
	}
}

func (c *cli) convertCommand() *cobra.Command {
	return c.online(&cobra.Command{
		Use:   "convert FILE",
		Short: "Turn Karpenter's manifests, old or new, into parameters",
		Long: `Turn Provisioners, NodePools, their node classes, NodeOverlays or a CDK NodePoolSpec into parameters.

Standard output gets a file for "params set -f". What became of each field goes to standard error.`,
		Example:           "  rackctl convert provisioner.yaml | rackctl params set -f - -r my-rack --plan",
		ValidArgsFunction: firstArg(completeFile),
	}, func(ctx context.Context, args []string) error {
		file, err := readFile(ctx, args[0])
		if err != nil {
			return err
		}
		resp, err := retry(ctx, c, client.ShortRetry, func() (*client.ConvertDocumentResponse, error) {
			return c.api.ConvertDocumentWithResponse(ctx, client.DocumentRequest{Document: file.Text})
		})
		if err != nil {
			return inFile(err, file)
		}
		if c.format == formatJSON {
			return c.answer(resp.JSON200, nil)
		}
		c.stderr.Toned(display.Bold, "Read %s as: %s", file.Name, resp.JSON200.Source)
		for _, note := range resp.JSON200.Notes {
			drawNote(c.stderr, note)
		}
		return c.stdout.JSON(withDocuments(resp.JSON200.Params))
	})
}

func drawNote(p *display.Printer, note client.ConversionNote) {
	tone := display.Dim
	if note.Action == "dropped" {
		tone = display.Yellow
	}
	p.Prose(tone, fmt.Sprintf("  %-10s ", note.Action), note.Message)
}

// withDocuments shows JSON values as documents, which can be read and edited, not as strings.
func withDocuments(values client.Values) client.TypedValues {
	typed := client.TypedValues{}
	for name, value := range values {
		if typed[name] = value; strings.IndexAny(value, "{[") == 0 {
			typed[name] = json.RawMessage(value)
		}
	}
	return typed
}
