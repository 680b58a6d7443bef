package ctl

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
)

// logFlags are the filters that the history and the audit log share.
type logFlags struct {
	actor        optional
	since, until timeFlag
	limit        number
}

func (f *logFlags) addTo(cmd *cobra.Command) {
	f.since.edge, f.until.edge = input.First, input.Last
	cmd.Flags().Var(&f.actor, "actor", "only what this token did, or what a delegate did for this user")
	cmd.Flags().Var(&f.since, "since", `from this time: 2026-03-01, "2026-03-01 14:30", RFC 3339, or 2h or 7d ago`)
	cmd.Flags().Var(&f.until, "until", "up to this time")
	addLimit(cmd, &f.limit, 50)
}

var exportTypes = map[string]string{formatCSV: "text/csv", formatJSONL: "application/jsonl"}

func (c *cli) historyCommand() *cobra.Command {
	var flags logFlags
	var param, kind optional
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show who changed what, when and why",
		Long: `Show who changed what, when and why, newest first. Without -r it covers every rack.

-o csv and -o jsonl export every row that matches.`,
		Example: `  rackctl history -r my-rack --param node_type
  rackctl history --since 2026-01-01 -o csv > history.csv`,
		Annotations: map[string]string{moreFormats: formatCSV + " " + formatJSONL},
	}
	c.online(cmd, func(ctx context.Context, _ []string) error {
		query := client.ListHistoryParams{
			Rack: c.rackFlag.value, Param: param.value, Kind: (*client.HistoryKind)(kind.value),
			Actor: flags.actor.value, Since: flags.since.value, Until: flags.until.value,
		}
		if mediaType, export := exportTypes[c.format]; export {
			return c.export(cmd, flags, func() (*http.Response, error) { return c.api.ListHistory(ctx, &query, client.Accept(mediaType)) })
		}
		rows, err := c.readHistory(ctx, *flags.limit.value, query)
		if err != nil {
			return err
		}
		return showList(c, rows, columns[client.HistoryRow]{
			header: []string{"TIME", "RACK", "REV", "KIND", "PARAM", "CHANGE", "ACTOR", "REASON"},
			none:   "No change matches.",
			row:    historyRow,
		})
	})
	flags.addTo(cmd)
	cmd.Flags().Var(&param, "param", "only changes of this parameter, or of version")
	cmd.Flags().Var(&kind, "kind", "only rows of this kind: import, set, rollback, revert or version")
	completeFlag(cmd, "param", c.completion(c.paramNames))
	completeFlag(cmd, "kind", words(client.HistoryKindImport, client.HistoryKindSet, client.HistoryKindRollback, client.HistoryKindRevert, client.HistoryKindVersion))
	return cmd
}

func historyRow(r client.HistoryRow) []string {
	kind, actor, reason := string(r.Kind), display.Actor(r.Actor, r.OnBehalfOf), r.Reason
	if r.RestoredRevision != 0 {
		kind += fmt.Sprint(" to ", r.RestoredRevision)
	}
	if r.Approver != "" {
		actor += ", approved by " + r.Approver
	}
	if r.Confirmed != nil {
		codes := slices.Compact(each(*r.Confirmed, func(risk client.Risk) string { return risk.Code }))
		reason = "[confirmed " + strings.Join(codes, ",") + "] " + reason
	}
	if r.Overrode != "" {
		reason = "[overrode " + r.Overrode + "] " + reason
	}
	if r.ApplyStatus != nil && *r.ApplyStatus != string(client.StatusSucceeded) && r.Kind != client.HistoryKindRollback {
		kind += " (" + *r.ApplyStatus + ")"
	}
	change := display.Brief(client.Change{Old: r.Old, New: r.New}, cellWidth)
	return []string{display.Local(r.Time), r.Rack, fmt.Sprint(r.Revision), kind, r.Param, change, actor, reason}
}

func (c *cli) readHistory(ctx context.Context, limit int, query client.ListHistoryParams) (list[client.HistoryRow], error) {
	return collect(limit, func(size *int, cursor *string) (list[client.HistoryRow], error) {
		query.Limit, query.Cursor = size, cursor
		resp, err := c.api.ListHistoryWithResponse(ctx, &query)
		if err != nil {
			return list[client.HistoryRow]{}, err
		}
		return list[client.HistoryRow](*resp.JSON200), nil
	})
}

func (c *cli) export(cmd *cobra.Command, flags logFlags, download func() (*http.Response, error)) error {
	if cmd.Flags().Changed("limit") && *flags.limit.value > 0 {
		return fmt.Errorf("-o %s exports every row that matches, so it takes no --limit", c.format)
	}
	resp, err := download()
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := c.stdout.Copy(resp.Body); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return nil
}

func (c *cli) diffCommand() *cobra.Command {
	var other optional
	cmd := c.onRack(&cobra.Command{
		Use:   "diff [FROM] [TO]",
		Short: "Compare two revisions, or two racks",
		Example: `  rackctl diff -r my-rack                  # the latest revision against the one before
  rackctl diff 3 -r my-rack                # revision 3 against now
  rackctl diff 3 7 -r my-rack
  rackctl diff -r staging --other prod`,
	}, func(ctx context.Context, rack string, args []string) error {
		query := client.GetDiffParams{Other: other.value}
		for i, side := range []**int64{&query.From, &query.To}[:len(args)] {
			revision, err := parseRevision(args[i])
			if err != nil {
				return fmt.Errorf("%w, and --other takes a rack", err)
			}
			*side = &revision
		}
		if query.From == nil && query.Other == nil {
			resp, err := c.api.GetRackWithResponse(ctx, rack)
			if err != nil {
				return err
			}
			query.From, query.To = new(max(resp.JSON200.Revision-1, 1)), &resp.JSON200.Revision
		}
		resp, err := c.api.GetDiffWithResponse(ctx, rack, &query)
		if err != nil {
			return err
		}
		diff := resp.JSON200
		return c.answer(diff, func(p *display.Printer) {
			p.Toned(display.Bold, "%s at revision %d -> %s at revision %d", diff.From.Rack, diff.From.Revision, diff.To.Rack, diff.To.Revision)
			if p.Changes(diff.Changes); len(diff.Changes) == 0 {
				p.Line("  No differences.")
			}
		})
	})
	cmd.Flags().Var(&other, "other", "the rack to compare with")
	completeFlag(cmd, "other", c.completion(c.rackNames))
	return cmd
}

func (c *cli) revertCommand() *cobra.Command {
	var flags changeFlags
	cmd := c.onRack(&cobra.Command{
		Use:   "revert REVISION",
		Short: "Go back to the values of a revision",
		Long:  "Go back to the values that a rack had at a revision, as an ordinary apply. What was unset then is unset again.",
	}, func(ctx context.Context, rack string, args []string) error {
		revision, err := parseRevision(args[0])
		if err != nil {
			return err
		}
		return c.runChange(ctx, rack, titles[client.ApplyKindRevert], flags, client.PlanRequest{Revision: revision})
	})
	flags.addTo(cmd)
	addOverwrite(cmd, &flags.overwriteDrift)
	addTrim(cmd, &flags.trim)
	return cmd
}

func (c *cli) auditCommand() *cobra.Command {
	var flags logFlags
	var action, outcome optional
	cmd := &cobra.Command{
		Use:         "audit",
		Short:       "Show refused writes, and those that history does not show",
		Long:        "Show refused writes, and those that history does not show, newest first.\n\n-o csv and -o jsonl export every entry that matches.",
		Annotations: map[string]string{moreFormats: formatCSV + " " + formatJSONL},
	}
	c.online(cmd, func(ctx context.Context, _ []string) error {
		query := client.ListAuditParams{
			Rack: c.rackFlag.value, Action: action.value, Outcome: outcome.value,
			Actor: flags.actor.value, Since: flags.since.value, Until: flags.until.value,
		}
		if mediaType, export := exportTypes[c.format]; export {
			return c.export(cmd, flags, func() (*http.Response, error) { return c.api.ListAudit(ctx, &query, client.Accept(mediaType)) })
		}
		entries, err := collect(*flags.limit.value, func(size *int, cursor *string) (list[client.AuditEntry], error) {
			query.Limit, query.Cursor = size, cursor
			resp, err := c.api.ListAuditWithResponse(ctx, &query)
			if err != nil {
				return list[client.AuditEntry]{}, err
			}
			return list[client.AuditEntry](*resp.JSON200), nil
		})
		if err != nil {
			return err
		}
		return showList(c, entries, columns[client.AuditEntry]{
			header: []string{"TIME", "ACTOR", "ACTION", "OUTCOME", "RACK", "DETAIL"},
			none:   "No entry matches.",
			row: func(e client.AuditEntry) []string {
				result := e.Outcome
				if e.Code != "" {
					result += " (" + e.Code + ")"
				}
				detail := strings.TrimSuffix(strings.TrimPrefix(e.Target+": "+e.Detail, ": "), ": ")
				if e.Reason != "" && e.Reason != e.Detail {
					detail += " (reason: " + e.Reason + ")"
				}
				return []string{display.Local(e.Time), display.Actor(e.Actor, e.OnBehalfOf), e.Action, result, cmp.Or(e.Rack, "-"), detail}
			},
		})
	})
	flags.addTo(cmd)
	cmd.Flags().Var(&action, "action", "only this action, such as rack.register or token.create")
	cmd.Flags().Var(&outcome, "outcome", "only accepted, or only refused")
	completeFlag(cmd, "outcome", words("accepted", "refused"))
	return cmd
}
