package ctl

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/wording"
)

// largeRise is the code of the warning about a rise in cost, which a person is asked about whatever the rack's policy.
const largeRise = "large_cost_increase"

// changeFlags are shared by the commands that start an apply.
type changeFlags struct {
	plan, yes, noWait, overwriteDrift, trim bool
	wait, overrideFreeze                    bool
	window                                  windowFlags
	reason                                  string
}

func (f *changeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.plan, "plan", false, "only show the plan; exit 0 with no changes, 2 with changes, 1 with blockers")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "confirm a risky change without being asked")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "return once the change is accepted")
	cmd.Flags().StringVar(&f.reason, "reason", "", "why, for the history")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "if the change needs approval or is scheduled, wait for it to start and follow it")
	addOverrideFreeze(cmd, &f.overrideFreeze)
	cmd.Flags().Var(&f.window.first, "not-before", `schedule the change: a date, "2026-03-01 02:00", RFC 3339, or a span from now such as 2h`)
	cmd.Flags().Var(&f.window.last, "not-after", "the latest start of a change that has to wait (default: in 30 days)")
	f.window.addZone(cmd)
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
}

func addOverrideFreeze(cmd *cobra.Command, on *bool) {
	cmd.Flags().BoolVar(on, "override-freeze", false, "start even in a freeze; it takes an admin and --reason")
}

// addOverwrite is for the commands that change values.
func addOverwrite(cmd *cobra.Command, on *bool) {
	cmd.Flags().BoolVar(on, "overwrite-drift", false, "write Karpenter objects even where someone has edited them by hand")
}

// addTrim is for the commands that can lower a minimum.
func addTrim(cmd *cobra.Command, on *bool) {
	cmd.Flags().BoolVar(on, "trim", false, "also drain and remove the nodes that groups run above their new minimum")
}

// change is one request on its way from plan to apply.
type change struct {
	*cli
	changeFlags
	rack    string
	title   string             // such as "Updating parameters"
	request client.PlanRequest // its fields say which kind of change it is
	asked   bool               // a person has been asked, and so is asked about any later plan too
}

// runChange plans a change, has it confirmed if need be, submits it and follows its apply.
func (c *cli) runChange(ctx context.Context, rack, title string, flags changeFlags, request client.PlanRequest) error {
	request.Reason, request.OverwriteDrift, request.Trim = flags.reason, flags.overwriteDrift, request.Trim || flags.trim
	request.OverrideFreeze = flags.overrideFreeze
	var err error
	if request.NotBefore, request.NotAfter, request.TimeZone, err = flags.window.read("--not-before", "--not-after"); err != nil {
		return err
	}
	ch := &change{cli: c, changeFlags: flags, rack: rack, title: title, request: request}
	if flags.plan {
		return ch.preview(ctx)
	}
	return ch.submit(ctx, client.Submission{
		Rack: rack, Request: request, CanConfirm: ch.yes || interactive(),
		Review:   func(plan client.Plan) (bool, error) { return ch.review(ctx, plan) },
		OnReplan: func() { c.notice("%s has changed since this was planned; planning again", rack) },
	})
}

// submit sends the change, and reports what becomes of it.
func (ch *change) submit(ctx context.Context, submission client.Submission) error {
	submission.OnRetry = ch.noteRetry
	made, err := ch.api.Submit(ctx, submission)
	if made.InDoubt {
		list := "applies"
		if made.Proposed {
			list = "proposals"
		}
		ch.stderr.Level(client.LevelWarning, "the change may have been accepted; before you repeat it, look at: rackctl "+list+" -r "+ch.rack)
	}
	if err != nil {
		return withReasonFlag(err)
	}
	if made.Proposal != nil {
		return ch.reportProposal(ctx, *made.Proposal)
	}
	apply := *made.Apply
	if !ch.noWait {
		ch.progressOutput().Line("Apply %s on %s", apply.ID, ch.rack)
		if ch.request.Import { // nobody typed these values
			ch.progressOutput().Changes(apply.Changes)
		}
		return ch.waitFor(ctx, apply, ch.title, client.StatusSucceeded)
	}
	return ch.answer(apply, func(p *display.Printer) {
		for _, warning := range apply.Warnings {
			p.Level(client.LevelWarning, warning.Message)
		}
		p.Outcome(ch.title, display.Green, "OK")
		p.Line("The apply is %s%s. Follow it with: rackctl watch %s", apply.Status, ch.behind(ctx, apply), apply.ID)
	})
}

func (ch *change) preview(ctx context.Context) error {
	resp, err := retry(ctx, ch.cli, client.ShortRetry, func() (*client.PlanChangeResponse, error) {
		return ch.api.PlanChangeWithResponse(ctx, ch.rack, ch.request)
	})
	if err != nil {
		return err
	}
	plan := *resp.JSON200
	switch err := ch.answer(plan, func(p *display.Printer) { p.Plan(ch.rack, plan) }); {
	case err != nil:
		return err
	case len(plan.Blockers) > 0:
		return fmt.Errorf("the plan has %s", wording.Count(len(plan.Blockers), "blocker"))
	case plan.HasChanges():
		return exitChanges
	}
	return nil
}

// review has a plan confirmed, if it needs that or if a person would want to be asked.
func (ch *change) review(ctx context.Context, plan client.Plan) (confirmed bool, err error) {
	ch.noteNothingToDo(plan)
	canAsk := interactive() && !ch.yes
	weighty := plan.NodesReplaced > 0 || slices.ContainsFunc(plan.Warnings, func(f client.Finding) bool { return f.Code == largeRise })
	switch {
	case ch.asked, canAsk && weighty:
	case !plan.NeedsConfirmation, plan.NeedsApproval && !canAsk:
		// Without a confirmation the server refuses any risk, so changes may queue side by side. An approver confirms a proposal's.
		return false, nil
	}
	return true, ch.confirm(ctx, plan)
}

// noteNothingToDo keeps the OK of an import, a trim or a roll from reading as if something had changed.
func (ch *change) noteNothingToDo(plan client.Plan) {
	switch {
	case len(plan.Steps) > 0:
	case ch.request.Import && len(plan.Changes) == 0:
		ch.notice("the import changes no value")
	case ch.request.Trim:
		ch.notice("the plan has no node to remove")
	case ch.request.Roll != nil:
		ch.notice("the plan has no node group to roll")
	}
}

func (ch *change) confirm(ctx context.Context, plan client.Plan) error {
	if ch.yes || !interactive() {
		ch.progressOutput().Plan(ch.rack, plan)
		ch.progressOutput().Blank()
		if ch.yes {
			return nil
		}
		return &client.Error{Problem: client.Problem{
			Type: "about:blank", Code: client.CodeConfirmationRequired, Risks: plan.Risks, RiskDigest: plan.RiskDigest,
			Detail: "this change needs confirmation, and there is no terminal to ask on; run it again with --yes",
		}}
	}
	ch.asked = true
	ch.stderr.Plan(ch.rack, plan)
	ch.stderr.Blank()
	question := "Apply this to "
	if plan.NeedsApproval {
		question = "Propose this for "
	} else if ch.request.NotBefore+ch.request.NotAfter != "" {
		question = "Schedule this for "
	}
	return ch.ask(ctx, question+ch.rack+"?")
}

// behind says what a queued apply waits for. It is empty if that cannot be read, since the change is accepted anyway.
func (c *cli) behind(ctx context.Context, apply client.Apply) string {
	if apply.Status != client.StatusQueued {
		return ""
	}
	resp, err := c.api.ListAppliesWithResponse(ctx, apply.Rack, &client.ListAppliesParams{})
	if err != nil {
		return ""
	}
	var ahead []string
	for _, other := range slices.Backward(resp.JSON200.Items) {
		if other.ID == apply.ID {
			break
		}
		if !other.Status.Ended() {
			ahead = append(ahead, fmt.Sprintf("%s (%s, by %s)", other.ID, other.Status, display.Actor(other.Actor, other.OnBehalfOf)))
		}
	}
	if len(ahead) == 0 {
		return ""
	}
	return " behind " + wording.First(3, ahead, ", ", " and ")
}
