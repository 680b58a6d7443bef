package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func migrateCommand() *cobra.Command {
	var role string
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Bring the database at DATABASE_URL up to date, and let another role serve from it",
		Long: `Bring the database at DATABASE_URL up to date, as the role that owns its tables.

With --grant, another role gets what rackd serve needs and no more. That role can only append to
history and the audit log, and cannot alter an apply that has ended. Run this before each upgrade.`,
		Example: "  DATABASE_URL=postgres://rackd_owner@db/rackd rackd migrate --grant rackd",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if role = strings.TrimSpace(role); role == "" && cmd.Flags().Changed("grant") {
				return errors.New("--grant is empty: name the role, or leave the flag out")
			}
			db, err := openStore(cmd)
			if err != nil {
				return err
			}
			defer db.Close()
			fmt.Fprintln(cmd.OutOrStdout(), "The database is up to date.")
			if role == "" {
				return nil
			}
			if err := db.Grant(cmd.Context(), role); err != nil {
				return fmt.Errorf("--grant: %w", err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Role %s may serve from it, and cannot rewrite its record.\n", role)
			return err
		},
	}
	cmd.Flags().StringVar(&role, "grant", "", "the Postgres role that rackd serve connects as")
	return cmd
}
