package main

import (
	"cmp"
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
	revoke := &cobra.Command{Use: "revoke NAME", Short: "Revoke a token on every replica", Args: oneName, RunE: withService(revokeToken)}
	revoke.Flags().Bool("cancel", false, "also cancel its applies and rollouts that have not ended, and withdraw its proposals")
	cmd.AddCommand(tokenCreateCommand(), revoke,
		&cobra.Command{Use: "list", Short: "List the tokens, oldest first", Args: cobra.NoArgs, RunE: withService(listTokens)},
	)
	return cmd
}

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one token name: %s", cmd.UseLine())
	}
	return nil
}

// openStore opens the database at DATABASE_URL, and so migrates it.
func openStore(cmd *cobra.Command) (*store.Store, error) {
	url, err := app.DatabaseURL(os.Getenv)
	if err != nil {
		return nil, err
	}
	db, err := store.Open(cmd.Context(), url)
	if err != nil {
		return nil, fmt.Errorf("DATABASE_URL: %w", err)
	}
	return db, nil
}

func withService(run func(*cobra.Command, []string, *service.Service) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		db, err := openStore(cmd)
		if err != nil {
			return err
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
	cmd.Flags().StringVar((*string)(&spec.Role), "role", string(rack.Viewer), "viewer, auditor, operator or admin")
	cmd.Flags().StringSliceVar(&spec.Racks, "racks", nil, "rack names, in which * stands for any text (default every rack)")
	cmd.Flags().StringVar(&expiry, "expires-at", "", "an RFC 3339 time, or the last day in UTC (default never)")
	cmd.Flags().BoolVar(&spec.Delegate, "delegate", false, "let it name the user that it acts for, in X-Rackd-Actor")
	return cmd
}

func listTokens(cmd *cobra.Command, _ []string, svc *service.Service) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tRACKS\tDELEGATE\tEXPIRES\tSTATUS\tLAST USED")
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
	racks, expires, status, used := "*", "never", "active", "never"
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
	if !token.LastUsedAt.IsZero() {
		used = token.LastUsedAt.Format(time.RFC3339)
	}
	return fmt.Sprintf("%s\t%s\t%s\t%t\t%s\t%s\t%s", token.Name, token.Role, racks, token.Delegate, expires, status, used)
}

func revokeToken(cmd *cobra.Command, args []string, svc *service.Service) error {
	cancel, _ := cmd.Flags().GetBool("cancel") // the command has that flag
	revoked, err := svc.RevokeAndList(cmd.Context(), service.Local(), args[0], "", cancel)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintln(out, "Revoked", revoked.Token.Name)
	for _, work := range revoked.Work {
		what, fate := "Apply "+work.ApplyID, cmp.Or(work.Refusal, "it goes on, unless this is run again with --cancel")
		if work.ProposalID != "" {
			what = "Proposal " + work.ProposalID
		} else if work.RolloutID != "" {
			what, work.Rack = "Rollout "+work.RolloutID, "its racks"
		}
		if work.Cancelled {
			fate = "it has been cancelled"
		}
		fmt.Fprintf(out, "%s on %s is %s: %s\n", what, work.Rack, work.Status, fate)
	}
	if revoked.More {
		fmt.Fprintln(out, "There is more: run this again.")
	}
	return nil
}
