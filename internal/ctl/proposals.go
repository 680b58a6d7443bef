package ctl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

func (c *cli) proposalsCommand() *cobra.Command {
	var (
		all    bool
		status optional
		limit  number
	)
	cmd := c.online(&cobra.Command{
		Use:   "proposals",
		Short: "List, approve and follow changes that wait",
		Long:  "List the changes that wait for a second person or for their time, newest first. Without -r it covers every rack.",
	}, func(ctx context.Context, _ []string) error {
		query, none := client.ListProposalsParams{Rack: c.rackFlag.value, Status: status.value}, "No proposal matches."
		if !all && status.value == nil {
			query.Status, none = new("open"), "Nothing is waiting. --all lists the closed proposals too."
		}
		proposals, err := c.readProposals(ctx, *limit.value, query)
		if err != nil {
			return err
		}
		return showList(c, proposals, columns[client.Proposal]{
			header: []string{"ID", "RACK", "STATUS", "CREATED", "NOT BEFORE", "AUTHOR", "CHANGE"},
			none:   none,
			row: func(p client.Proposal) []string {
				notBefore := "-"
				if p.NotBefore != nil {
					notBefore = display.Local(*p.NotBefore)
				}
				return []string{
					p.ID, p.Rack, string(p.Status), display.Relative(p.CreatedAt, time.Now()), notBefore,
					display.Actor(p.Author, p.OnBehalfOf), summaryOf(client.Apply{Kind: p.Kind, Changes: p.Plan.Changes}),
				}
			},
		})
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include those that have started or closed")
	cmd.Flags().Var(&status, "status", "only those with this status")
	completeFlag(cmd, "status", words(client.ProposalStatusPending, client.ProposalStatusApproved, client.ProposalStatusStarted,
		client.ProposalStatusRejected, client.ProposalStatusWithdrawn, client.ProposalStatusExpired, client.ProposalStatusStale))
	addLimit(cmd, &limit, 50)
	cmd.AddCommand(
		c.onProposal(&cobra.Command{Use: "show ID", Short: "Show a proposal with its plan"}, func(_ context.Context, p client.Proposal) error {
			return c.answer(p, func(out *display.Printer) { out.Proposal(p) })
		}),
		c.approveCommand(), c.closeCommand("reject", "Rejecting"), c.closeCommand("withdraw", "Withdrawing"),
		c.onProposal(&cobra.Command{
			Use: "watch ID", Short: "Wait for a proposal to start, and follow its apply",
			Long: "Wait for a proposal to start, and follow its apply. It exits 0 only if the apply succeeds.",
		}, c.followProposal),
	)
	return cmd
}

func (c *cli) readProposals(ctx context.Context, limit int, query client.ListProposalsParams) (list[client.Proposal], error) {
	return collect(limit, func(size *int, cursor *string) (list[client.Proposal], error) {
		query.Limit, query.Cursor = size, cursor
		resp, err := c.api.ListProposalsWithResponse(ctx, &query)
		if err != nil {
			return list[client.Proposal]{}, err
		}
		return list[client.Proposal](*resp.JSON200), nil
	})
}

func (c *cli) proposalIDs(ctx context.Context, _ string) ([]string, error) {
	open, err := c.readProposals(ctx, 25, client.ListProposalsParams{Rack: c.rackFlag.value, Status: new("open")})
	return each(open.Items, func(p client.Proposal) string { return p.ID }), err
}

// onProposal sets up a command that acts on the proposal in its argument.
func (c *cli) onProposal(cmd *cobra.Command, run func(context.Context, client.Proposal) error) *cobra.Command {
	cmd.ValidArgsFunction = firstArg(c.completion(c.proposalIDs))
	return c.online(cmd, func(ctx context.Context, args []string) error {
		if err := checkName("a proposal", args[0]); err != nil {
			return err
		}
		resp, err := retry(ctx, c, client.ShortRetry, func() (*client.GetProposalResponse, error) { return c.api.GetProposalWithResponse(ctx, args[0]) })
		if err != nil {
			return err
		}
		p := *resp.JSON200
		if named := c.rackFlag.value; named != nil && *named != p.Rack {
			return fmt.Errorf("proposal %s is for %s, not for %q", p.ID, p.Rack, *named)
		}
		return run(ctx, p)
	})
}

func (c *cli) approveCommand() *cobra.Command {
	var request client.ApproveRequest
	cmd := c.onProposal(&cobra.Command{
		Use:   "approve ID",
		Short: "Approve someone else's proposal",
		Long: `Approve someone else's proposal. It shows the plan and asks first. Without a terminal, read the
proposal with "rackctl proposals show", and give its digest with --digest.`,
	}, func(ctx context.Context, p client.Proposal) error {
		switch {
		case request.Digest != "":
		case p.Status != client.ProposalStatusPending:
			request.Digest = p.Digest // the server says why not
		case !interactive():
			return errors.New("there is no terminal to ask on: read it with rackctl proposals show " + p.ID + ", and give its digest with --digest")
		default:
			c.stderr.Proposal(p)
			c.stderr.Blank()
			if err := c.ask(ctx, "Approve this for "+p.Rack+"?"); err != nil {
				return err
			}
			request.Digest = p.Digest
		}
		resp, err := retry(ctx, c, client.LongRetry, func() (*client.ApproveProposalResponse, error) {
			return c.api.ApproveProposalWithResponse(ctx, p.ID, nil, request)
		})
		if err != nil {
			return err
		}
		return c.answer(resp.JSON200, func(out *display.Printer) {
			out.Outcome("Approving the proposal", display.Green, "OK")
			drawNextSteps(out, *resp.JSON200, c.server)
		})
	})
	cmd.Flags().StringVar(&request.Digest, "digest", "", "the digest of the proposal that you have read, in place of the question")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "a comment, for the audit log")
	return cmd
}

// closeCommand is reject or withdraw.
func (c *cli) closeCommand(verb, title string) *cobra.Command {
	var request client.ReasonRequest
	short := map[string]string{"reject": "Reject a proposal that has not started", "withdraw": "Withdraw a proposal of your own"}[verb]
	cmd := c.onProposal(&cobra.Command{Use: verb + " ID", Short: short}, func(ctx context.Context, p client.Proposal) error {
		if verb == "reject" {
			resp, err := c.api.RejectProposalWithResponse(ctx, p.ID, nil, request)
			if err != nil {
				return err
			}
			return c.done(resp.JSON200, title+" the proposal")
		}
		resp, err := c.api.WithdrawProposalWithResponse(ctx, p.ID, nil, request)
		if err != nil {
			return err
		}
		return c.done(resp.JSON200, title+" the proposal")
	})
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the author and the audit log")
	return cmd
}

func drawNextSteps(out *display.Printer, p client.Proposal, server string) {
	if p.ApplyID != nil {
		out.Line("It has started. Follow it with: rackctl watch %s", *p.ApplyID)
		return
	}
	out.Prose(display.Plain, "", "Nothing has changed yet: "+display.Waiting(p)+".")
	if p.Status == client.ProposalStatusPending {
		out.Line("  To approve it:   rackctl proposals approve %s", p.ID)
		out.Line("  In the console:  %s/proposals/%s", server, p.ID)
	}
	out.Line("  To follow it:    rackctl proposals watch %s", p.ID)
	out.Line("  To withdraw it:  rackctl proposals withdraw %s", p.ID)
}

// reportProposal ends a change that was filed. It exits 0 for one that still waits only if that was asked for.
func (ch *change) reportProposal(ctx context.Context, p client.Proposal) error {
	out := ch.progressOutput()
	if !ch.asked {
		for _, warning := range p.Plan.Warnings {
			out.Level(client.LevelWarning, warning.Message)
		}
	}
	out.Line("Proposal %s for %s, with digest %s", p.ID, p.Rack, p.Digest)
	if ch.wait || !p.Status.Open() && !ch.noWait {
		if p.Status == client.ProposalStatusPending {
			drawNextSteps(out, p, ch.server)
		}
		return ch.followProposal(ctx, p)
	}
	drawNextSteps(out, p, ch.server)
	if err := ch.answer(p, func(*display.Printer) {}); err != nil || ch.noWait || ch.request.NotBefore != "" {
		return err
	}
	return exitWaiting
}

// followProposal waits for a proposal to start, and then follows its apply.
func (c *cli) followProposal(ctx context.Context, p client.Proposal) error {
	var shown string
	p, err := c.api.AwaitProposal(ctx, p, func(p client.Proposal) {
		if waiting := display.Waiting(p); waiting != shown {
			shown = waiting
			c.progressOutput().Level(client.LevelInfo, waiting)
		}
	}, c.noteRetry)
	if err != nil {
		c.stderr.Line("Detached. The proposal stays open. To follow it: rackctl proposals watch %s", p.ID)
		return err
	}
	if p.ApplyID == nil {
		if err := c.answer(p, func(*display.Printer) {}); err != nil {
			return err
		}
		return fmt.Errorf("proposal %s is %s, so nothing was changed: %s", p.ID, p.Status, p.Detail)
	}
	resp, err := retry(ctx, c, client.LongRetry, func() (*client.GetApplyResponse, error) { return c.api.GetApplyWithResponse(ctx, *p.ApplyID, nil) })
	if err != nil {
		return err
	}
	c.progressOutput().Line("Apply %s on %s", *p.ApplyID, p.Rack)
	return c.waitFor(ctx, *resp.JSON200, titles[p.Kind], client.StatusSucceeded)
}
