package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
	"github.com/rackd/rackd/internal/wording"
)

func (c *cli) tokensCommand() *cobra.Command {
	var all bool
	cmd := c.online(&cobra.Command{Use: "tokens", Short: "List, create, rotate and revoke tokens"}, func(ctx context.Context, _ []string) error {
		tokens, err := c.readTokens(ctx, all)
		if err != nil {
			return err
		}
		return showList(c, tokens, columns[client.Token]{
			header: []string{"NAME", "ROLE", "RACKS", "CREATED", "BY", "STATE", "LAST USED"},
			none:   "No tokens. Make one with: rackctl tokens create NAME --role ROLE",
			row: func(t client.Token) []string {
				now, used := time.Now(), "never"
				if t.LastUsedAt != nil {
					used = display.Relative(*t.LastUsedAt, now)
				}
				return []string{t.Name, roleOf(t.Role, t.Delegate), reachOf(t.Racks), display.Relative(t.CreatedAt, now), t.CreatedBy, stateOf(t, now), used}
			},
		})
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include the revoked ones")
	cmd.AddCommand(c.tokenCreateCommand(), c.tokenRotateCommand(), c.tokenRevokeCommand(), c.signOutCommand())
	return cmd
}

func (c *cli) readTokens(ctx context.Context, revoked bool) (list[client.Token], error) {
	tokens, err := collect(0, func(size *int, cursor *string) (list[client.Token], error) {
		resp, err := c.api.ListTokensWithResponse(ctx, &client.ListTokensParams{Limit: size, Cursor: cursor})
		if err != nil {
			return list[client.Token]{}, err
		}
		return list[client.Token](*resp.JSON200), nil
	})
	tokens.Items = slices.DeleteFunc(tokens.Items, func(t client.Token) bool { return t.RevokedAt != nil && !revoked })
	return tokens, err
}

func roleOf(role client.Role, delegate bool) string {
	if delegate {
		return string(role) + ", delegate"
	}
	return string(role)
}

func reachOf(patterns []string) string { return cmp.Or(strings.Join(patterns, ","), "all") }

func stateOf(t client.Token, now time.Time) string {
	switch {
	case t.RevokedAt != nil:
		return "revoked " + display.Relative(*t.RevokedAt, now)
	case t.ExpiresAt == nil:
		return "never expires"
	case t.ExpiresAt.Before(now):
		return "expired " + display.Relative(*t.ExpiresAt, now)
	}
	return "expires " + display.Relative(*t.ExpiresAt, now)
}

func (c *cli) tokenCreateCommand() *cobra.Command {
	var request client.CreateTokenRequest
	var expires optional
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a token, and print its secret once",
		Example: "  rackctl tokens create ci-bot --role operator --racks 'staging-*' --expires 90d",
	}
	c.online(cmd, func(ctx context.Context, args []string) error {
		// Either mistake would give a token for every rack.
		if c.rackFlag.value != nil || cmd.Flags().Changed("racks") && len(request.Racks) == 0 {
			return errors.New("to limit the token, give one or more patterns with --racks")
		}
		request.Name = args[0]
		if expires.value != nil {
			end, err := input.Future(*expires.value, time.Now())
			if err != nil {
				return fmt.Errorf("--expires: %w", err)
			}
			request.ExpiresAt = end.UTC().Format(time.RFC3339Nano)
		}
		resp, err := c.api.CreateTokenWithResponse(ctx, nil, request)
		if err != nil {
			return err
		}
		token := *resp.JSON201
		return c.answer(token, func(p *display.Printer) {
			c.stderr.Line("Created token %s (%s; racks: %s; %s). Its secret is shown only now:",
				token.Name, roleOf(token.Role, token.Delegate), reachOf(token.Racks), stateOf(token, time.Now()))
			p.Line("%s", token.Token)
		})
	})
	cmd.Flags().StringVar((*string)(&request.Role), "role", string(client.RoleViewer), "viewer, auditor, operator or admin")
	cmd.Flags().StringSliceVar(&request.Racks, "racks", nil, "patterns of the racks that it reaches (default: every rack)")
	cmd.Flags().BoolVar(&request.Delegate, "delegate", false, "let it act for users, as a Console backend does")
	cmd.Flags().Var(&expires, "expires", "a date, a time, or a span such as 90d (default: never)")
	completeFlag(cmd, "role", words(client.RoleViewer, client.RoleAuditor, client.RoleOperator, client.RoleAdmin))
	completeFlag(cmd, "racks", c.completion(c.rackNames))
	return cmd
}

// onToken sets up a command that acts on the token in its argument.
func (c *cli) onToken(cmd *cobra.Command, reason *string, run func(ctx context.Context, name string) error) *cobra.Command {
	cmd.ValidArgsFunction = firstArg(c.completion(c.tokenNames))
	cmd.Flags().StringVar(reason, "reason", "", "why, for the audit log")
	return c.online(cmd, func(ctx context.Context, args []string) error {
		if err := checkName("a token", args[0]); err != nil {
			return err
		}
		return run(ctx, args[0])
	})
}

func (c *cli) tokenRotateCommand() *cobra.Command {
	var request client.RotateRequest
	cmd := c.onToken(&cobra.Command{
		Use:     "rotate NAME",
		Short:   "Give a token a new secret, and print it once",
		Example: "  rackctl tokens rotate ci-bot --grace 24h",
	}, &request.Reason, func(ctx context.Context, name string) error {
		resp, err := c.api.RotateTokenWithResponse(ctx, name, nil, request)
		if err != nil {
			return err
		}
		return c.answer(resp.JSON200, func(p *display.Printer) {
			old := "no longer works"
			if request.Grace != "" {
				old = "works for " + request.Grace + " more"
			}
			c.stderr.Line("Rotated token %s. The old secret %s. The new one is shown only now:", resp.JSON200.Name, old)
			p.Line("%s", resp.JSON200.Token)
		})
	})
	cmd.Flags().StringVar(&request.Grace, "grace", "", "how long the old secret goes on working, such as 1h or 7d (default: not at all)")
	return cmd
}

func (c *cli) tokenRevokeCommand() *cobra.Command {
	var request client.RevokeRequest
	cmd := c.onToken(&cobra.Command{Use: "revoke NAME", Short: "Revoke a token, and list or cancel its unfinished work"}, &request.Reason,
		func(ctx context.Context, name string) error {
			resp, err := c.api.RevokeTokenAndListWithResponse(ctx, name, nil, request)
			var revoked client.Revocation
			if err == nil {
				revoked = *resp.JSON200
			} else if isUnknownRoute(err) && !request.Cancel {
				_, err = c.api.RevokeTokenWithResponse(ctx, name, nil)
			}
			if err != nil {
				return err
			}
			return c.reportRevocation(name, revoked)
		})
	cmd.Flags().BoolVar(&request.Cancel, "cancel", false, "also cancel its applies and rollouts that have not ended, and withdraw its proposals")
	return cmd
}

func (c *cli) reportRevocation(name string, revoked client.Revocation) error {
	result := struct {
		Revoked    string                  `json:"revoked"`
		Unfinished []client.UnfinishedWork `json:"unfinished,omitempty"`
	}{name, revoked.Unfinished}
	err := c.answer(result, func(p *display.Printer) {
		p.Outcome("Revoking token "+name, display.Green, "OK")
		if len(revoked.Unfinished) == 0 {
			return
		}
		p.Heading(display.Yellow, "Its unfinished work")
		var rows [][]string
		for _, w := range revoked.Unfinished {
			what, note := "apply", cmp.Or(w.Refusal, "goes on")
			if w.ProposalID != "" {
				what = "proposal"
			} else if w.RolloutID != "" {
				what = "rollout"
			}
			if w.Cancelled {
				note = "stopped"
			}
			rows = append(rows, []string{what, w.ApplyID + w.ProposalID + w.RolloutID, cmp.Or(w.Rack, "-"), string(w.Kind), w.Status, note})
		}
		p.Table([]string{"WHAT", "ID", "RACK", "KIND", "STATUS", "NOTE"}, rows)
	})
	switch {
	case slices.ContainsFunc(revoked.Unfinished, func(w client.UnfinishedWork) bool { return w.Refusal != "" }):
		return errors.New("the token is revoked, but some of its work could not be cancelled")
	case revoked.More || slices.ContainsFunc(revoked.Unfinished, func(w client.UnfinishedWork) bool { return !w.Cancelled }):
		c.notice("to stop the rest, run: rackctl tokens revoke %s --cancel", wording.ShellWord(name))
	}
	return err
}

func (c *cli) signOutCommand() *cobra.Command {
	var request client.EndSessionsRequest
	return c.onToken(&cobra.Command{Use: "sign-out NAME", Short: "End every session of a person, a job or a token"}, &request.Reason,
		func(ctx context.Context, name string) error {
			request.Name = name
			resp, err := c.api.EndSessionsWithResponse(ctx, nil, request)
			if err != nil {
				return err
			}
			return c.done(resp.JSON200, fmt.Sprintf("Ending %s of %s", wording.Count(resp.JSON200.Ended, "session"), name))
		})
}
