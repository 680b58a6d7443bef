package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

// rolloutPoll is how often a rollout that is followed is read.
const rolloutPoll = time.Second

func (c *cli) rolloutsCommand() *cobra.Command {
	var (
		status optional
		limit  number
	)
	cmd := c.online(&cobra.Command{Use: "rollouts", Short: "List, follow and control rollouts"}, func(ctx context.Context, _ []string) error {
		rollouts, err := c.readRollouts(ctx, (*client.RolloutStatus)(status.value), *limit.value)
		if err != nil {
			return err
		}
		return showList(c, rollouts, columns[client.Rollout]{
			header: []string{"ID", "STATUS", "STAGE", "RACKS DONE", "CREATED", "AUTHOR", "CHANGE"},
			none:   "No rollout matches. rackctl rollout starts one.",
			row: func(r client.Rollout) []string {
				return []string{
					r.ID, string(r.Status), fmt.Sprintf("%d/%d", r.Stage, len(r.Stages)), fmt.Sprintf("%d/%d", display.RacksDone(r), len(r.Racks)),
					display.Relative(r.CreatedAt, time.Now()), display.Actor(r.Author, r.OnBehalfOf), display.Clip(r.Title, cellWidth),
				}
			},
		})
	})
	cmd.Flags().Var(&status, "status", "only those with this status")
	completeFlag(cmd, "status", words(client.RolloutStatusPending, client.RolloutStatusRunning, client.RolloutStatusPaused,
		client.RolloutStatusSucceeded, client.RolloutStatusCancelled))
	addLimit(cmd, &limit, 20)
	cmd.AddCommand(
		c.rolloutShowCommand(), c.rolloutApproveCommand(), c.undoCommand(),
		c.onRollout(&cobra.Command{Use: "watch ID", Short: "Follow a rollout; it exits 0 only if that succeeds"}, c.followRollout),
		c.rolloutControl(&cobra.Command{Use: "pause ID", Short: "Keep anything new from starting"}, "Pausing",
			func(ctx context.Context, args []string, reason string) (*http.Response, error) {
				return c.api.PauseRollout(ctx, args[0], nil, client.ReasonRequest{Reason: reason})
			}),
		c.rolloutControl(&cobra.Command{Use: "resume ID", Short: "Go on, and try the failed racks again"}, "Resuming",
			func(ctx context.Context, args []string, reason string) (*http.Response, error) {
				return c.api.ResumeRollout(ctx, args[0], nil, client.ReasonRequest{Reason: reason})
			}),
		c.rolloutControl(&cobra.Command{Use: "skip ID RACK", Short: "Leave a rack out, and go on if only that rack had paused it"}, "Skipping a rack of",
			func(ctx context.Context, args []string, reason string) (*http.Response, error) {
				if err := checkName("a rack", args[1]); err != nil {
					return nil, err
				}
				return c.api.SkipRollout(ctx, args[0], nil, client.SkipRequest{Rack: args[1], Reason: reason})
			}),
		c.rolloutControl(&cobra.Command{Use: "cancel ID", Short: "End a rollout; its live applies go on, and its changes stay"}, "Cancelling",
			func(ctx context.Context, args []string, reason string) (*http.Response, error) {
				return c.api.CancelRollout(ctx, args[0], nil, client.ReasonRequest{Reason: reason})
			}),
	)
	return cmd
}

func (c *cli) readRollouts(ctx context.Context, status *client.RolloutStatus, limit int) (list[client.Rollout], error) {
	return collect(limit, func(size *int, cursor *string) (list[client.Rollout], error) {
		resp, err := c.api.ListRolloutsWithResponse(ctx, &client.ListRolloutsParams{Status: status, Limit: size, Cursor: cursor})
		if err != nil {
			return list[client.Rollout]{}, err
		}
		return list[client.Rollout](*resp.JSON200), nil
	})
}

func (c *cli) rolloutIDs(ctx context.Context, _ string) ([]string, error) {
	rollouts, err := c.readRollouts(ctx, nil, 25)
	return each(rollouts.Items, func(r client.Rollout) string { return r.ID }), err
}

func (c *cli) readRolloutByID(ctx context.Context, id string, retryFor time.Duration) (client.Rollout, error) {
	if err := checkName("a rollout", id); err != nil {
		return client.Rollout{}, err
	}
	resp, err := retry(ctx, c, retryFor, func() (*client.GetRolloutResponse, error) { return c.api.GetRolloutWithResponse(ctx, id) })
	if err != nil {
		return client.Rollout{}, err
	}
	return *resp.JSON200, nil
}

// onRollout sets up a command that acts on the rollout in its argument.
func (c *cli) onRollout(cmd *cobra.Command, run func(context.Context, client.Rollout) error) *cobra.Command {
	cmd.ValidArgsFunction = firstArg(c.completion(c.rolloutIDs))
	return c.online(cmd, func(ctx context.Context, args []string) error {
		if c.rackFlag.value != nil {
			return errOneRack
		}
		r, err := c.readRolloutByID(ctx, args[0], client.ShortRetry)
		if err != nil {
			return err
		}
		return run(ctx, r)
	})
}

var errOneRack = errors.New("this acts on the whole rollout, so it takes no -r")

func (c *cli) rolloutControl(cmd *cobra.Command, title string, send func(ctx context.Context, args []string, reason string) (*http.Response, error)) *cobra.Command {
	reason := cmd.Flags().String("reason", "", "why, for the audit log")
	return c.onRollout(cmd, func(ctx context.Context, r client.Rollout) error {
		resp, err := send(ctx, cmd.Flags().Args(), *reason)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if err := json.NewDecoder(resp.Body).Decode(&r); err != nil {
			return err
		}
		return c.answer(r, func(out *display.Printer) {
			out.Outcome(title+" the rollout", display.Green, "OK")
			drawRolloutSteps(out, r, c.server)
		})
	})
}

func (c *cli) rolloutShowCommand() *cobra.Command {
	var plan bool
	cmd := c.onRollout(&cobra.Command{Use: "show ID", Short: "Show a rollout and its racks"}, func(ctx context.Context, r client.Rollout) error {
		if !plan {
			return c.answer(r, func(out *display.Printer) { out.Rollout(r) })
		}
		resp, err := c.api.GetRolloutPlanWithResponse(ctx, r.ID)
		if err != nil {
			return err
		}
		return c.answer(resp.JSON200, func(out *display.Printer) { out.AgreedPlan(r, *resp.JSON200) })
	})
	cmd.Flags().BoolVar(&plan, "plan", false, "show the plan that it was created with")
	return cmd
}

func (c *cli) rolloutApproveCommand() *cobra.Command {
	var request client.ApproveRequest
	cmd := c.onRollout(&cobra.Command{
		Use:   "approve ID",
		Short: "Approve someone else's rollout",
		Long: `Approve someone else's rollout. It shows the plan and asks first. Without a terminal, read that
with "rackctl rollouts show --plan", and give its digest with --digest.`,
	}, func(ctx context.Context, r client.Rollout) error {
		if request.Digest == "" {
			if !interactive() {
				return errors.New("there is no terminal to ask on: read it with rackctl rollouts show " + r.ID + " --plan, and give its digest with --digest")
			}
			plan, err := c.api.GetRolloutPlanWithResponse(ctx, r.ID)
			if err != nil {
				return err
			}
			c.stderr.AgreedPlan(r, *plan.JSON200)
			c.stderr.Blank()
			if err := c.ask(ctx, "Approve this rollout?"); err != nil {
				return err
			}
			request.Digest = r.Digest
		}
		resp, err := c.api.ApproveRolloutWithResponse(ctx, r.ID, nil, request)
		if err != nil {
			return err
		}
		return c.answer(resp.JSON200, func(out *display.Printer) {
			out.Outcome("Approving the rollout", display.Green, "OK")
			drawRolloutSteps(out, *resp.JSON200, c.server)
		})
	})
	cmd.Flags().StringVar(&request.Digest, "digest", "", "the digest of the rollout that you have read, in place of the question")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "a comment, for the audit log")
	return cmd
}

// drawRolloutSteps says what can be done next.
func drawRolloutSteps(out *display.Printer, r client.Rollout, server string) {
	step := func(to, command string) { out.Line("  %-16s rackctl rollouts %s", to+":", command) }
	switch r.Status {
	case client.RolloutStatusPending:
		out.Line("Nothing has changed yet: %s.", r.Detail)
		step("To approve it", "approve "+r.ID)
		out.Line("  In the console:  %s/rollouts/%s", server, r.ID)
		step("To follow it", "watch "+r.ID)
	case client.RolloutStatusRunning:
		step("To follow it", "watch "+r.ID)
	case client.RolloutStatusPaused:
		step("To go on", "resume "+r.ID)
		step("To skip a rack", "skip "+r.ID+" RACK")
		step("To end it", "cancel "+r.ID)
		step("To undo it", "undo "+r.ID)
	default:
	}
}

// followRollout returns once the rollout has ended, or has paused and has no apply left in progress.
func (c *cli) followRollout(ctx context.Context, r client.Rollout) error {
	out := c.progressOutput()
	progress := out.RolloutProgress()
	for progress.Show(r, time.Now()); !display.AtRest(r); progress.Show(r, time.Now()) {
		select {
		case <-ctx.Done():
		case <-time.After(rolloutPoll):
		}
		const asLongAsItTakes = 30 * 24 * time.Hour
		latest, err := c.readRolloutByID(ctx, r.ID, asLongAsItTakes)
		if err != nil {
			c.stderr.Line("Detached. The rollout goes on. To follow it: rackctl rollouts watch %s", r.ID)
			return err
		}
		r = latest
	}
	if r.Status == client.RolloutStatusSucceeded {
		return c.done(r, "Rolling out")
	}
	if err := c.answer(r, func(*display.Printer) {}); err != nil {
		return err
	}
	c.stderr.Level(client.LevelError, fmt.Sprintf("the rollout is %s: %s", r.Status, r.Detail))
	drawRolloutSteps(c.stderr, r, c.server)
	return exitFailed
}
