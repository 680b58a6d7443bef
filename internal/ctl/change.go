package ctl

import (
	"context"
	"crypto/rand"
	"encoding/json"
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
)

// changeFlags are shared by the commands that start an apply.
type changeFlags struct {
	plan, yes, noWait, overwriteDrift, trim bool
	reason                                  string
}

func (f *changeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.plan, "plan", false, "only show the plan; exit 0 with no changes, 2 with changes, 1 with blockers")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "confirm a risky change without being asked")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "return once the change is accepted")
	cmd.Flags().StringVar(&f.reason, "reason", "", "why, for the history")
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
	rack    string
	title   string             // such as "Updating parameters"
	request client.PlanRequest // its fields say which kind of change it is
	key     string             // the idempotency key of every attempt
	asked   bool               // a person has been asked, and so is asked about any later plan too
}

// runChange plans a change, has it confirmed if need be, submits it and follows its apply.
func (c *cli) runChange(ctx context.Context, rack, title string, flags changeFlags, request client.PlanRequest) error {
	request.Reason, request.OverwriteDrift, request.Trim = flags.reason, flags.overwriteDrift, request.Trim || flags.trim
	ch := &change{cli: c, changeFlags: flags, rack: rack, title: title, request: request, key: rand.Text()}
	if flags.plan {
		return ch.preview(ctx)
	}
	apply, err := ch.start(ctx)
	for plans := 1; plans < maxPlans && isStale(err); plans++ {
		c.notice("%s has changed since this was planned; planning again", rack)
		apply, err = ch.start(ctx)
	}
	if err != nil {
		return err
	}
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
	return errors.Is(err, errMoved) || ok && (refusal.Code == client.CodePreconditionFailed ||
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

func (ch *change) makePlan(ctx context.Context, retryFor time.Duration) (client.Plan, error) {
	resp, err := retry(ctx, ch.cli, retryFor, func() (*client.PlanChangeResponse, error) {
		return ch.api.PlanChangeWithResponse(ctx, ch.rack, ch.request)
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

// start reads the rack's tag before it plans, so that a confirmation sent with that tag can apply
// to no other state than the one that was shown.
func (ch *change) start(ctx context.Context) (client.Apply, error) {
	current, err := retry(ctx, ch.cli, shortRetry, func() (*client.GetParamsResponse, error) {
		return ch.api.GetParamsWithResponse(ctx, ch.rack, nil)
	})
	if err != nil {
		return client.Apply{}, err
	}
	plan, err := ch.makePlan(ctx, longRetry)
	if err != nil {
		return client.Apply{}, err
	}
	ch.noteNothingToDo(plan)
	switch {
	case len(plan.Blockers) > 0:
		return client.Apply{}, &client.Error{Problem: client.Problem{
			Type: "about:blank", Code: client.CodeBlocked, Detail: "the change is blocked", Blockers: plan.Blockers,
		}}
	case !plan.NeedsConfirmation && !ch.asked:
		// Without a confirmation the server refuses any risk, so changes may queue side by side.
		return ch.submit(ctx, confirmation{})
	}
	given := confirmation{digest: plan.RiskDigest}
	if tag := current.HTTPResponse.Header.Get("ETag"); tag != "" {
		given.tag = &tag
	} else if given.digest == "" {
		return client.Apply{}, errors.New("a confirmation cannot be tied to its plan, since a proxy in front of rackd removes the ETag header")
	}
	if err := ch.confirm(ctx, plan); err != nil {
		return client.Apply{}, err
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
	if err := ch.ask(ctx, "Apply this to "+ch.rack+"?"); err != nil {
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

// submit sends the change until the server accepts or refuses it.
func (ch *change) submit(ctx context.Context, given confirmation) (client.Apply, error) {
	var inDoubt bool
	apply, err := retry(ctx, ch.cli, longRetry, func() (*client.Apply, error) {
		apply, err := ch.send(ctx, given)
		refusal, answered := errors.AsType[*client.Error](err)
		inDoubt = inDoubt || !answered || refusal.Status >= http.StatusInternalServerError && refusal.Code != client.CodeCloudError
		return apply, err
	})
	if err == nil {
		return *apply, nil
	}
	if inDoubt && !isStale(err) {
		ch.stderr.Level(client.LevelWarning, "the change may have been accepted; before you repeat it, look at: rackctl applies -r "+ch.rack)
	}
	return client.Apply{}, err
}

func (ch *change) send(ctx context.Context, given confirmation) (*client.Apply, error) {
	r, confirm := ch.request, given != confirmation{}
	headers := client.SetParamsParams{IfMatch: given.tag, IdempotencyKey: &ch.key}
	var resp *http.Response
	var err error
	switch {
	case r.Reconcile:
		resp, err = ch.api.ReconcileRack(ctx, ch.rack, new(client.ReconcileRackParams(headers)),
			client.ReconcileRequest{Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest})
	case r.Import:
		resp, err = ch.api.ImportRack(ctx, ch.rack, new(client.ImportRackParams(headers)),
			client.ImportRequest{Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest})
	case r.Revision != 0:
		resp, err = ch.api.RevertRack(ctx, ch.rack, new(client.RevertRackParams(headers)),
			client.RevertRequest{Revision: r.Revision, Trim: r.Trim, Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverwriteDrift: r.OverwriteDrift})
	case r.Version != "":
		resp, err = ch.api.SetVersion(ctx, ch.rack, new(client.SetVersionParams(headers)),
			client.SetVersionRequest{Version: r.Version, Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverwriteDrift: r.OverwriteDrift})
	case r.Roll != nil:
		resp, err = ch.api.RollRack(ctx, ch.rack, new(client.RollRackParams(headers)), client.RollRequest{
			Groups: r.Roll.Groups, Release: r.Roll.Release, KubernetesVersion: r.Roll.KubernetesVersion, Force: r.Roll.Force,
			Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest,
		})
	case r.Trim && r.Params == nil && r.Unset == nil:
		resp, err = ch.api.TrimRack(ctx, ch.rack, new(client.TrimRackParams(headers)),
			client.TrimRequest{Groups: r.Groups, Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest})
	default:
		resp, err = ch.api.SetParams(ctx, ch.rack, &headers, client.SetParamsRequest{
			Params: r.Params, Unset: r.Unset, Trim: r.Trim,
			Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverwriteDrift: r.OverwriteDrift,
		})
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	apply := &client.Apply{}
	return apply, json.NewDecoder(resp.Body).Decode(apply)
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
