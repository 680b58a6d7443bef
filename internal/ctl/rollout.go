package ctl

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
	"github.com/rackd/rackd/internal/wording"
)

// launchFlags are shared by the commands that create a rollout.
type launchFlags struct {
	plan, yes, wait, noWait, trim, overwriteDrift bool
	reason                                        string
	exclude                                       []string
}

func (f *launchFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.plan, "plan", false, "only show what would happen; exit 0 for no changes, 2 for changes")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "confirm without being asked")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "if it needs approval, wait for that and follow it")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "return once it is created")
	cmd.Flags().BoolVar(&f.trim, "trim", false, "also remove the nodes above the minimums")
	cmd.Flags().BoolVar(&f.overwriteDrift, "overwrite-drift", false, "write Karpenter objects that someone has edited by hand")
	cmd.Flags().StringVar(&f.reason, "reason", "", "why, for the history")
	cmd.Flags().StringSliceVar(&f.exclude, "exclude", nil, "racks to leave out")
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
}

// rolloutFlags say what changes, on which racks, and in what order.
type rolloutFlags struct {
	launchFlags
	paths, unset, canary, stages     []string
	selector, soak, release, version optional
	all, roll                        bool
	parallel                         number
}

func (c *cli) rolloutCommand() *cobra.Command {
	flags := rolloutFlags{parallel: number{new(5)}}
	cmd := c.online(&cobra.Command{
		Use:   "rollout [KEY=VALUE...]",
		Short: "Change many racks in stages, and follow that",
		Long: `Plan a change on every selected rack, show the totals, and roll it out in stages. The first failure
pauses it. It exits 0 only if the rollout succeeds. Ctrl-C detaches, and "rackctl rollouts" has the controls.`,
		Example: `  rackctl rollout karpenter_system_node_min_count_per_az=4 --selector env=prod --canary prod-1 --soak 10m --max-parallel 5
  rackctl rollout --roll --all --stage env=staging --stage 3 --soak 1h --plan`,
		ValidArgsFunction: c.completeAssignment,
	}, func(ctx context.Context, args []string) error {
		request, params, err := c.readRollout(ctx, flags, args)
		if err != nil {
			return err
		}
		return withPlaces(c.launch(ctx, flags.launchFlags, func(intent ...client.RequestEditorFn) (*client.RolloutPlan, error) {
			resp, err := c.api.PlanRolloutWithResponse(ctx, nil, request, intent...)
			if err != nil {
				return nil, err
			}
			return resp.JSON200, nil
		}, func(key string, plan client.RolloutPlan) (*client.Rollout, error) {
			// The selector may have come to match more racks than the plan showed.
			request.RiskDigest, request.Racks = plan.RiskDigest, each(plan.Racks, func(r client.RackPlan) string { return r.Rack })
			resp, err := c.api.CreateRolloutWithResponse(ctx, &client.CreateRolloutParams{IdempotencyKey: &key}, request)
			if err != nil {
				return nil, err
			}
			return resp.JSON201, nil
		}), params)
	})
	flags.addTo(cmd)
	addFiles(cmd, &flags.paths)
	set := cmd.Flags()
	set.StringSliceVar(&flags.unset, "unset", nil, "parameters to return to their defaults")
	set.BoolVar(&flags.roll, "roll", false, "move node groups to a newer image, in place of a change of values")
	set.Var(&flags.release, "release", "with --roll, the release of the EKS image (default: the newest)")
	set.Var(&flags.version, "kubernetes-version", "with --roll, the version to move up to")
	set.Var(&flags.selector, "selector", "the labels of the racks, such as env=prod,tier!=edge")
	set.BoolVar(&flags.all, "all", false, "take every rack, in place of --selector")
	set.StringSliceVar(&flags.canary, "canary", nil, "the racks of the first stage")
	set.StringArrayVar(&flags.stages, "stage", nil, "a further stage: a number of racks, or a selector; the rest form the last")
	set.Var(&flags.soak, "soak", "how long each of those stages must stay healthy before the next, such as 10m")
	set.Var(&flags.parallel, "max-parallel", "how many racks change at once; 0 for a whole stage")
	completeFlag(cmd, "canary", c.completion(c.rackNames))
	completeFlag(cmd, "exclude", c.completion(c.rackNames))
	return cmd
}

func (c *cli) readRollout(ctx context.Context, f rolloutFlags, args []string) (request client.RolloutRequest, params input.Params, err error) {
	// An empty flag, as from a variable that is not set, must not widen or hurry the rollout.
	switch {
	case len(args) > 0 && !strings.Contains(args[0], "="):
		return request, params, fmt.Errorf("%s is not KEY=VALUE; to control a rollout, see rackctl rollouts --help", wording.Quote(args[0]))
	case c.rackFlag.value != nil || f.all == (f.selector.value != nil) || f.selector.blank():
		return request, params, errors.New("choose the racks with either --selector LABELS or --all")
	case f.canary != nil && len(f.canary) == 0 || f.soak.blank() || f.release.blank() || f.version.blank() || slices.ContainsFunc(f.stages, isBlank):
		return request, params, errors.New("--canary, --stage, --soak, --release and --kubernetes-version must not be empty: give a value, or leave the flag out")
	case !f.roll && (f.release.value != nil || f.version.value != nil):
		return request, params, errors.New("--release and --kubernetes-version go with --roll")
	case len(args)+len(f.paths)+len(f.unset) == 0 && !f.roll && !f.trim:
		return request, params, errors.New("give KEY=VALUE, -f FILE, --unset, --trim or --roll; rackctl rollouts lists and controls those that exist")
	}
	request = client.RolloutRequest{
		Change:   client.PlanRequest{Unset: f.unset, Trim: f.trim, OverwriteDrift: f.overwriteDrift},
		Selector: f.selector.String(), Exclude: f.exclude, Stages: f.stageRequests(), MaxParallel: *f.parallel.value, Reason: f.reason,
	}
	if f.roll {
		request.Change.Roll = &client.Roll{Release: f.release.String(), KubernetesVersion: f.version.String()}
	}
	if len(args)+len(f.paths) > 0 {
		params, err = c.readParams(ctx, f.paths, args)
		request.Change.Params = params.Values
	}
	return request, params, err
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func (f rolloutFlags) stageRequests() (stages []client.StageRequest) {
	if f.canary != nil {
		stages = append(stages, client.StageRequest{Racks: f.canary})
	}
	for _, typed := range f.stages {
		if count, err := strconv.Atoi(strings.TrimSpace(typed)); err == nil {
			stages = append(stages, client.StageRequest{Count: &count})
		} else {
			stages = append(stages, client.StageRequest{Selector: typed})
		}
	}
	if stages == nil { // the soak is then that of the only stage
		stages = []client.StageRequest{{}}
	}
	for i := range stages {
		stages[i].Soak = f.soak.String()
	}
	return stages
}

func (c *cli) undoCommand() *cobra.Command {
	var flags launchFlags
	cmd := c.onRollout(&cobra.Command{Use: "undo ID", Short: "Roll out each rack's own earlier values"}, func(ctx context.Context, r client.Rollout) error {
		request := client.UndoRequest{Exclude: flags.exclude, Trim: flags.trim, OverwriteDrift: flags.overwriteDrift, Reason: flags.reason}
		return c.launch(ctx, flags, func(intent ...client.RequestEditorFn) (*client.RolloutPlan, error) {
			resp, err := c.api.PlanUndoWithResponse(ctx, r.ID, nil, request, intent...)
			if err != nil {
				return nil, err
			}
			return resp.JSON200, nil
		}, func(key string, plan client.RolloutPlan) (*client.Rollout, error) {
			request.RiskDigest = plan.RiskDigest
			resp, err := c.api.UndoRolloutWithResponse(ctx, r.ID, &client.UndoRolloutParams{IdempotencyKey: &key}, request)
			if err != nil {
				return nil, err
			}
			return resp.JSON201, nil
		})
	})
	flags.addTo(cmd)
	return cmd
}

// launch shows a rollout's plan, has it confirmed, creates the rollout and follows it.
func (c *cli) launch(
	ctx context.Context, f launchFlags, makePlan func(...client.RequestEditorFn) (*client.RolloutPlan, error),
	create func(key string, plan client.RolloutPlan) (*client.Rollout, error),
) error {
	var intent []client.RequestEditorFn
	if !f.plan {
		intent = append(intent, client.ForWrite(f.yes || interactive()))
	}
	plan, err := retry(ctx, c, client.ShortRetry, func() (*client.RolloutPlan, error) { return makePlan(intent...) })
	if err != nil {
		return err
	}
	changes := slices.ContainsFunc(plan.Racks, func(r client.RackPlan) bool { return !r.Unchanged })
	if f.plan {
		if err := c.answer(plan, func(p *display.Printer) { p.RolloutPlan(*plan) }); err != nil || !changes {
			return err
		} else if len(plan.Blockers) > 0 {
			return exitFailed
		}
		return exitChanges
	}
	out := c.progressOutput()
	out.RolloutPlan(*plan)
	out.Blank()
	switch {
	case len(plan.Blockers) > 0:
		return errors.New("the rollout is blocked, so nothing was changed: fix those racks, or leave them out with --exclude")
	case plan.NeedsReason:
		return errors.New("--reason is required by the policy of one of the racks")
	case !f.yes && changes && interactive():
		if err := c.ask(ctx, "Roll this out?"); err != nil {
			return err
		}
	case !f.yes && plan.NeedsConfirmation && !plan.NeedsApproval:
		return errors.New("this rollout needs confirmation, and there is no terminal to ask on: add --yes")
	}
	key := rand.Text()
	r, err := retry(ctx, c, client.LongRetry, func() (*client.Rollout, error) { return create(key, *plan) })
	if err != nil {
		return err
	}
	out.Line("Rollout %s, with digest %s", r.ID, r.Digest)
	if r.Status == client.RolloutStatusPending {
		drawRolloutSteps(out, *r, c.server)
	}
	if !f.noWait && (f.wait || r.Status != client.RolloutStatusPending) {
		return c.followRollout(ctx, *r)
	}
	if err := c.answer(r, func(*display.Printer) {}); err != nil || f.noWait {
		return err
	}
	return exitWaiting
}
