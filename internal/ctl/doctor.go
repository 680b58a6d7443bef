package ctl

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

func (c *cli) doctorCommand() *cobra.Command {
	return c.onRack(&cobra.Command{
		Use:   "doctor",
		Short: "Check that rackd can reach a rack and has what it needs there",
		Long: `Check rackd's role, the cluster's endpoint, each Kubernetes and AWS permission, and Karpenter's prerequisites.

It changes nothing, so what only a real change could test is unknown. It exits 1 if a check failed.`,
	}, func(ctx context.Context, rack string, _ []string) error {
		resp, err := c.api.ListChecksWithResponse(ctx, rack)
		if err != nil {
			return err
		}
		checks := resp.JSON200.Items
		err = c.answer(resp.JSON200, func(p *display.Printer) { drawChecks(p, checks) })
		if err == nil && slices.ContainsFunc(checks, func(check client.Check) bool { return check.Status == client.CheckStatusFailed }) {
			return exitFailed
		}
		return err
	})
}

// drawChecks puts the failures last, where the eye lands, and joins checks that have the same result.
func drawChecks(p *display.Printer, checks []client.Check) {
	counts := map[client.CheckStatus]int{}
	for _, section := range []struct {
		status client.CheckStatus
		tone   display.Tone
		title  string
	}{
		{client.CheckStatusOk, display.Green, "OK"},
		{client.CheckStatusUnknown, display.Yellow, "Unknown"},
		{client.CheckStatusFailed, display.Red, "Failed"},
	} {
		var results []client.Check // without their names
		names := map[client.Check][]string{}
		for _, check := range checks {
			name := check.Name
			if check.Name = ""; check.Status != section.status {
				continue
			}
			if names[check] == nil {
				results = append(results, check)
			}
			names[check] = append(names[check], name)
			counts[check.Status]++
		}
		if results == nil {
			continue
		}
		p.Toned(section.tone, "%s", section.title)
		for _, result := range results {
			p.Prose(section.tone, "  - ", joinCheckNames(names[result]))
			p.Prose(display.Plain, "    ", result.Message)
			if result.Remedy != "" {
				p.Prose(display.Dim, "    Fix: ", result.Remedy)
			}
		}
		p.Blank()
	}
	p.Line("%d ok, %d unknown, %d failed", counts[client.CheckStatusOk], counts[client.CheckStatusUnknown], counts[client.CheckStatusFailed])
}

// joinCheckNames writes a prefix such as "kubernetes:" once for the names in a row that share it.
func joinCheckNames(names []string) string {
	var shown []string
	last := ""
	for _, name := range names {
		prefix, rest, found := strings.Cut(name, ":")
		if found && prefix == last {
			name = rest
		}
		shown, last = append(shown, name), prefix
	}
	return strings.Join(shown, ", ")
}
