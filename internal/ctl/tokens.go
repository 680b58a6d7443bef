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
)

func (c *cli) tokensCommand() *cobra.Command {
	var all bool
	cmd := c.online(&cobra.Command{Use: "tokens", Short: "List, create and revoke tokens"}, func(ctx context.Context, _ []string) error {
		tokens, err := c.readTokens(ctx, all)
		if err != nil {
			return err
		}
		return showList(c, tokens, columns[client.Token]{
			header: []string{"NAME", "ROLE", "RACKS", "CREATED", "BY", "STATE"},
			none:   "No tokens. Make one with: rackctl tokens create NAME --role ROLE",
			row: func(t client.Token) []string {
				now := time.Now()
				return []string{t.Name, roleOf(t.Role, t.Delegate), reachOf(t.Racks), display.Relative(t.CreatedAt, now), t.CreatedBy, stateOf(t, now)}
			},
		})
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include the revoked ones")
	cmd.AddCommand(c.tokenCreateCommand(), c.tokenRevokeCommand())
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
	cmd.Flags().StringVar((*string)(&request.Role), "role", string(client.RoleViewer), "viewer, operator or admin")
	cmd.Flags().StringSliceVar(&request.Racks, "racks", nil, "patterns of the racks that it reaches (default: every rack)")
	cmd.Flags().BoolVar(&request.Delegate, "delegate", false, "let it act for users, as a Console backend does")
	cmd.Flags().Var(&expires, "expires", "a date, a time, or a span such as 90d (default: never)")
	completeFlag(cmd, "role", words(client.RoleViewer, client.RoleOperator, client.RoleAdmin))
	completeFlag(cmd, "racks", c.completion(c.rackNames))
	return cmd
}

func (c *cli) tokenRevokeCommand() *cobra.Command {
	return c.online(&cobra.Command{
		Use:               "revoke NAME",
		Short:             "Revoke a token",
		ValidArgsFunction: firstArg(c.completion(c.tokenNames)),
	}, func(ctx context.Context, args []string) error {
		if err := checkName("a token", args[0]); err != nil {
			return err
		}
		if _, err := c.api.RevokeTokenWithResponse(ctx, args[0], nil); err != nil {
			return err
		}
		return c.done(map[string]string{"revoked": args[0]}, "Revoking token "+args[0])
	})
}
