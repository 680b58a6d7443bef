// Command server is rackd. `make` builds it under that name.
package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/internal/app"
)

// version is set by the linker.
var version string

func main() {
	if err := rootCommand().ExecuteContext(app.UntilSignalled()); err != nil {
		fmt.Fprintln(os.Stderr, "rackd:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "rackd",
		Short:         "rackd manages the node capacity of Convox-style racks on EKS",
		Version:       programVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("rackd {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	dev := devCommand()
	dev.PreRun = func(*cobra.Command, []string) { app.LimitMemory() }
	root.AddCommand(serveCommand(), migrateCommand(), dev, sandboxCommand(), tokenCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "rackd", programVersion()) },
	})
	return root
}

// programVersion falls back on the module's version, which `go install` records.
func programVersion() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(version, module, "(devel)")
}

func serveCommand() *cobra.Command {
	var role string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Migrate the database, then serve",
		Long: `Migrate the database, then serve. Any number of replicas may share one database.
To serve as a role that cannot rewrite history, see rackd migrate.

Settings come from the environment:
  DATABASE_URL                 Postgres; required
  RACKD_LISTEN                 HOST:PORT
  RACKD_BOOTSTRAP_TOKEN        an admin token of 16 characters or more
  RACKD_SIGN_IN_FILE           the identity provider, and the rules for people and CI jobs
  RACKD_OIDC_CLIENT_SECRET     the secret of the client in that file
  RACKD_TLS_CERT_FILE          with RACKD_TLS_KEY_FILE: serve HTTPS
  RACKD_METRICS_LISTEN         HOST:PORT for /metrics without a token
  RACKD_RATE_LIMIT             requests a second per token; 0 for no limit
  RACKD_AWS_CALLS_PER_SECOND   per AWS account and region
  RACKD_CONVOX_ORG             the ORG of ORG/NAME in the convox CLI
  RACKD_LEASE_TERM             how long a silent worker keeps its apply
  RACKD_WORKERS                steps that run at once
  RACKD_POLL_INTERVAL          between checks of an apply that is waiting
  RACKD_DRIFT_INTERVAL         between drift checks of a rack; 0 for none
  RACKD_LOG_LEVEL              debug, info, warn or error
  RACKD_LOG_FORMAT             json or text
AWS settings are the SDK's own, AWS_ENDPOINT_URL included.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config := app.DefaultConfig()
			config.Version = programVersion()
			if config.Role, err = app.ParseRole(role); err != nil {
				return fmt.Errorf("--role %w", err)
			}
			return app.Serve(cmd.Context(), config, cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&role, "role", string(app.RoleAll), "all, api (no workers) or worker (no API)")
	return cmd
}
