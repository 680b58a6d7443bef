package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/internal/app"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list and revoke tokens, directly in the database at DATABASE_URL",
		Args:  cobra.NoArgs, // with RunE, so that a mistyped "revoke" fails instead of printing help
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(tokenCreateCommand(),
		&cobra.Command{Use: "list", Short: "List the tokens, oldest first", Args: cobra.NoArgs, RunE: withService(listTokens)},
		&cobra.Command{Use: "revoke NAME", Short: "Revoke a token on every replica", Args: oneName, RunE: withService(revokeToken)},
	)
	return cmd
}

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one token name: %s", cmd.UseLine())
	}
	return nil
}

func withService(run func(*cobra.Command, []string, *service.Service) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		url, err := app.DatabaseURL(os.Getenv)
		if err != nil {
			return err
		}
		db, err := store.Open(cmd.Context(), url)
		if err != nil {
			return fmt.Errorf("DATABASE_URL: %w", err)
		}
		defer db.Close()
		return run(cmd, args, service.New(service.Config{Store: db}))
	}
}

func tokenCreateCommand() *cobra.Command {
	var spec service.TokenSpec
	var expiry string
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a token, and print its secret this once",
		Example: "  rackd token create ci-bot --role operator --racks 'staging-*' --expires-at 2030-01-31",
		Args:    oneName,
	}
	cmd.RunE = withService(func(cmd *cobra.Command, args []string, svc *service.Service) (err error) {
		// An unset shell variable must not widen the token to every rack.
		if cmd.Flags().Changed("racks") && len(spec.Racks) == 0 {
			return fmt.Errorf("--racks is empty: name the racks, or leave the flag out for every rack")
		}
		if spec.ExpiresAt, err = service.ParseUntil("--expires-at", expiry); err != nil {
			return err
		}
		spec.Name = args[0]
		_, secret, err := svc.CreateToken(cmd.Context(), service.Local(), spec)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), secret)
		return err
	})
	cmd.Flags().StringVar((*string)(&spec.Role), "role", string(rack.Viewer), "viewer, operator or admin")
	cmd.Flags().StringSliceVar(&spec.Racks, "racks", nil, "rack names, in which * stands for any text (default every rack)")
	cmd.Flags().StringVar(&expiry, "expires-at", "", "an RFC 3339 time, or the last day in UTC (default never)")
	cmd.Flags().BoolVar(&spec.Delegate, "delegate", false, "let it name the user that it acts for, in X-Rackd-Actor")
	return cmd
}

func listTokens(cmd *cobra.Command, _ []string, svc *service.Service) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tRACKS\tDELEGATE\tEXPIRES\tSTATUS")
	for paging := (service.Paging{}); ; {
		page, err := svc.Tokens(cmd.Context(), service.Local(), paging)
		if err != nil {
			return err
		}
		for _, token := range page.Items {
			fmt.Fprintln(table, tokenRow(token))
		}
		if paging.Cursor = page.NextCursor; paging.Cursor == "" {
			return table.Flush()
		}
	}
}

func tokenRow(token rack.Token) string {
	racks, expires, status := "*", "never", "active"
	if !token.Racks.All() {
		racks = strings.Join(token.Racks, ",")
	}
	if !token.ExpiresAt.IsZero() {
		expires = token.ExpiresAt.UTC().Format(time.RFC3339)
		if time.Now().After(token.ExpiresAt) {
			status = "expired"
		}
	}
	if !token.RevokedAt.IsZero() {
		status = "revoked"
	}
	return fmt.Sprintf("%s\t%s\t%s\t%t\t%s\t%s", token.Name, token.Role, racks, token.Delegate, expires, status)
}

func revokeToken(cmd *cobra.Command, args []string, svc *service.Service) error {
	token, err := svc.RevokeToken(cmd.Context(), service.Local(), args[0])
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "Revoked", token.Name)
	return err
}
