package ctl

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/wording"
)

const (
	// A server that has never answered is more likely a wrong address than a restart.
	shortRetry = 5 * time.Second
	longRetry  = 2 * time.Minute
	// maxPlans bounds how often a change is planned again because the rack has changed.
	maxPlans = 5
	// largeRise is the code of the warning about a rise in cost, which a person is asked about whatever the rack's policy.
	largeRise = "large_cost_increase"
)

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
	cmd.Flags().BoolVar(&f.overrideFreeze, "override-freeze", false, "start even in a freeze; it takes an admin and --reason")
	cmd.Flags().Var(&f.window.first, "not-before", `schedule the change: a date, "2026-03-01 02:00", RFC 3339, or a span from now such as 2h`)
	cmd.Flags().Var(&f.window.last, "not-after", "the latest start of a change that has to wait (default: in 30 days)")
	f.window.addZone(cmd)
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
}

// addOverwrite is for the commands that change values.
func (f *changeFlags) addOverwrite(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.overwriteDrift, "overwrite-drift", false, "write Karpenter objects even where someone has edited them by hand")
}

// addTrim is for the commands that can lower a minimum.
func (f *changeFlags) addTrim(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.trim, "trim", false, "also drain and remove the nodes that groups run above their new minimum")
}

// change is one request on its way from plan to apply.
type change struct {
	*cli
	changeFlags
	rack      string
	title     string             // such as "Updating parameters"
	request   client.PlanRequest // its fields say which kind of change it is
	key       string             // the idempotency key of every attempt
	asked     bool               // a person has been asked, and so is asked about any later plan too
	proposing bool               // it has to wait for approval, or for its time
}

// runChange plans a change, has it confirmed if need be, submits it and follows its apply.
func (c *cli) runChange(ctx context.Context, rack, title string, flags changeFlags, request client.PlanRequest) error {
	request.Reason, request.OverwriteDrift, request.Trim = flags.reason, flags.overwriteDrift, request.Trim || flags.trim
	request.OverrideFreeze = flags.overrideFreeze
	var err error
	if request.NotBefore, request.NotAfter, request.TimeZone, err = flags.window.read("--not-before", "--not-after"); err != nil {
		return err
	}
	ch := &change{cli: c, changeFlags: flags, rack: rack, title: title, request: request, key: rand.Text()}
	if flags.plan {
		return ch.preview(ctx)
	}
	made, err := ch.start(ctx)
	for plans := 1; plans < maxPlans && isStale(err); plans++ {
		c.notice("%s has changed since this was planned; planning again", rack)
		made, err = ch.start(ctx)
	}
	if err != nil {
		return withReasonFlag(err)
	}
	if made.proposal != nil {
		return ch.reportProposal(ctx, *made.proposal)
	}
	apply := *made.apply
	if !flags.noWait {
		c.progressOutput().Line("Apply %s on %s", apply.ID, rack)
		if request.Import { // nobody typed these values
			c.progressOutput().Changes(apply.Changes)
		}
		return c.waitFor(ctx, apply, title, client.StatusSucceeded)
	}
	return c.answer(apply, func(p *display.Printer) {
		for _, warning := range apply.Warnings {
			p.Level(client.LevelWarning, warning.Message)
		}
		p.Outcome(title, display.Green, "OK")
		p.Line("The apply is %s. Follow it with: rackctl watch %s", apply.Status, apply.ID)
	})
}

var errMoved = errors.New("the cluster keeps changing, so nothing was changed; try again")

// isStale reports whether a plan no longer says what the change would do.
func isStale(err error) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return errors.Is(err, errMoved) || ok && (refusal.Code == client.CodePreconditionFailed || refusal.Code == client.CodeApprovalRequired ||
		refusal.Code == client.CodeConfirmationRequired && refusal.Status == http.StatusConflict)
}

func (ch *change) preview(ctx context.Context) error {
	plan, err := ch.makePlan(ctx, shortRetry)
	if err != nil {
		return err
	}
	switch err := ch.answer(plan, func(p *display.Printer) { p.Plan(ch.rack, plan) }); {
	case err != nil:
		return err
	case len(plan.Blockers) > 0:
		return fmt.Errorf("the plan has %s", wording.Count(len(plan.Blockers), "blocker"))
	case display.HasChanges(plan):
		return exitChanges
	}
	return nil
}

func (ch *change) makePlan(ctx context.Context, retryFor time.Duration, options ...client.RequestEditorFn) (client.Plan, error) {
	resp, err := retry(ctx, ch.cli, retryFor, func() (*client.PlanChangeResponse, error) {
		return ch.api.PlanChangeWithResponse(ctx, ch.rack, ch.request, options...)
	})
	if err != nil {
		return client.Plan{}, err
	}
	return *resp.JSON200, nil
}

// confirmation ties a change to the plan that was shown. The zero value confirms nothing.
type confirmation struct {
	tag    *string // covers the rack's values and queue
	digest string  // covers the plan's risks; a server of the first release gives none
}

// outcome is what a change has become. One of the two is set.
type outcome struct {
	apply    *client.Apply
	proposal *client.Proposal
}

// start reads the rack's tag before it plans, so that a confirmation sent with that tag can apply
// to no other state than the one that was shown.
func (ch *change) start(ctx context.Context) (outcome, error) {
	current, err := retry(ctx, ch.cli, shortRetry, func() (*client.GetParamsResponse, error) {
		return ch.api.GetParamsWithResponse(ctx, ch.rack, nil)
	})
	if err != nil {
		return outcome{}, err
	}
	plan, err := ch.makePlan(ctx, longRetry, client.ForWrite(ch.yes || interactive()))
	if err != nil {
		return outcome{}, err
	}
	ch.noteNothingToDo(plan)
	ch.proposing = plan.NeedsApproval || ch.request.NotBefore+ch.request.NotAfter != ""
	canAsk := interactive() && !ch.yes
	weighty := plan.NodesReplaced > 0 || slices.ContainsFunc(plan.Warnings, func(f client.Finding) bool { return f.Code == largeRise })
	switch {
	case len(plan.Blockers) > 0:
		return outcome{}, &client.Error{Problem: client.Problem{
			Type: "about:blank", Code: client.CodeBlocked, Detail: "the change is blocked", Blockers: plan.Blockers,
		}}
	case ch.asked, canAsk && weighty:
	case !plan.NeedsConfirmation, plan.NeedsApproval && !canAsk:
		// Without a confirmation the server refuses any risk, so changes may queue side by side. An approver confirms a proposal's.
		return ch.submit(ctx, confirmation{})
	}
	given := confirmation{digest: plan.RiskDigest}
	if tag := current.HTTPResponse.Header.Get("ETag"); tag != "" {
		given.tag = &tag
	} else if given.digest == "" {
		return outcome{}, errors.New("a confirmation cannot be tied to its plan, since a proxy in front of rackd removes the ETag header")
	}
	if err := ch.confirm(ctx, plan); err != nil {
		return outcome{}, err
	}
	return ch.submit(ctx, given)
}

// noteNothingToDo keeps the OK of an import, a trim or a roll from reading as if something had changed.
func (ch *change) noteNothingToDo(plan client.Plan) {
	switch {
	case len(plan.Steps)+len(plan.Blockers) > 0:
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
	} else if ch.proposing {
		question = "Schedule this for "
	}
	if err := ch.ask(ctx, question+ch.rack+"?"); err != nil {
		return err
	}
	// A reconcile's risks depend on the cluster, which may have changed. Without a digest the server cannot detect that.
	if !ch.request.Reconcile || plan.RiskDigest != "" {
		return nil
	}
	again, err := ch.makePlan(ctx, longRetry)
	if err == nil && !slices.Equal(again.Risks, plan.Risks) {
		return errMoved
	}
	return err
}

// retry repeats a call that got no answer or was asked to try again, for up to retryFor after its first failure.
func retry[T any](ctx context.Context, c *cli, retryFor time.Duration, call func() (T, error)) (T, error) {
	var giveUp time.Time
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		result, err := call()
		if err == nil || ctx.Err() != nil {
			return result, err
		}
		wait := pause
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			passing := refusal.Code == client.CodeUnavailable || refusal.Code == client.CodeRateLimited || refusal.Code == "" && refusal.Temporary()
			if !passing {
				return result, err
			}
			wait = max(wait, refusal.RetryAfter)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
			c.notice("%s; trying again", c.explain(err))
		}
		if time.Until(giveUp) < wait {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(wait):
		}
	}
}
