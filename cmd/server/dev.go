package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/internal/app"
	"github.com/rackd/rackd/internal/postgres"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/wording"
)

type devFlags struct{ listen, dataDir, token string }

func devCommand() *cobra.Command {
	var flags devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Serve with a private Postgres and a stand-in cloud that has four racks",
		Long: `Serve with a private Postgres and a stand-in cloud that has four racks.

Everything stays on loopback. DATABASE_URL, RACKD_BOOTSTRAP_TOKEN and your AWS settings are ignored;
the other settings of serve apply. Remove the data directory to start afresh.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runDev(cmd.Context(), flags, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	var defaultDir string
	if cache, err := os.UserCacheDir(); err == nil {
		defaultDir = filepath.Join(cache, "rackd", "dev")
	}
	cmd.Flags().StringVar(&flags.listen, "listen", "", "loopback address to listen on (default "+app.DefaultConfig().Listen+")")
	cmd.Flags().StringVar(&flags.dataDir, "data-dir", defaultDir, "where the database, the token and the stand-in cloud are kept")
	cmd.Flags().StringVar(&flags.token, "token", "", "admin token of 16 characters or more (default: the last one, or a random one)")
	return cmd
}

func runDev(ctx context.Context, flags devFlags, out, logs io.Writer) (err error) {
	config, err := devConfig(flags)
	if err != nil {
		return err
	}
	// Postgres comes first: its lock guards the whole data directory.
	db, err := postgres.Start(ctx, postgres.Options{Dir: filepath.Join(flags.dataDir, "postgres")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	config.DatabaseURL = db.URL("postgres")
	if config.BootstrapToken, err = keptToken(filepath.Join(flags.dataDir, "token"), flags.token); err != nil {
		return err
	}
	cloud, err := startSandbox(sandbox.Options{StateFile: filepath.Join(flags.dataDir, "sandbox.json"), Timing: sandbox.DevTiming})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cloud.Close()) }()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server, err := app.Start(ctx, config, cloud.AWSConfig(), config.Logger(logs))
	if errors.Is(err, syscall.EADDRINUSE) && config.MetricsListen == "" {
		return fmt.Errorf("%s is in use: choose another address with --listen, or with make dev ARGS=--listen=127.0.0.1:PORT", config.Listen)
	}
	if err != nil {
		return err
	}
	if err := registerDevRacks(ctx, server.Service); err != nil {
		stop()
		return errors.Join(err, server.Wait())
	}
	plain := cloud.Cluster(sandbox.DevPlainCluster)
	fmt.Fprintf(out, banner, server.URL, config.BootstrapToken, url.QueryEscape(config.BootstrapToken),
		wording.ShellWord(config.BootstrapToken), cloud.URL(), flags.dataDir,
		plain.Name(), plain.Access().Region, strings.Join(plain.Subnets(), ","), plain.NodeRoleARN())
	return server.Wait()
}

const banner = `
rackd is running, with my-rack, solo-rack, classic-rack and convox-rack in a stand-in cloud. Ctrl-C stops it.

  URL      %[1]s
  Token    %[2]s
  Console  %[1]s/login?token=%[3]s
  Sandbox  %[5]s
  Data     %[6]s

The cluster %[7]s in %[8]s has no system groups, and is there for you to register:

  Subnets    %[9]s
  Node role  %[10]s

Try this in another terminal:

  export TOKEN=%[4]s
  curl -X PATCH -H "Authorization: Bearer $TOKEN" %[1]s/v1/racks/my-rack/params \
    -d '{"params":{"karpenter_system_node_min_count_per_az":"2"}}'

`

// devConfig checks all that can be checked before anything starts.
func devConfig(flags devFlags) (app.Config, error) {
	config := app.DefaultConfig()
	config.Version, config.LogFormat, config.DatabaseURL = programVersion(), "text", "private"
	config.SignInLinks = true
	problems := []error{config.Load(func(name string) string {
		// It may be production's, and dev mode prints its token.
		if name == "RACKD_BOOTSTRAP_TOKEN" {
			return ""
		}
		return os.Getenv(name)
	})}
	config.Listen = cmp.Or(flags.listen, config.Listen)
	problems = append(problems, requireLoopback("--listen (or RACKD_LISTEN)", config.Listen))
	if config.MetricsListen != "" {
		problems = append(problems, requireLoopback("RACKD_METRICS_LISTEN", config.MetricsListen))
	}
	if _, err := app.ParseToken(flags.token); err != nil && flags.token != "" {
		problems = append(problems, fmt.Errorf("--token %w", err))
	}
	if flags.dataDir == "" {
		problems = append(problems, errors.New("--data-dir must name a directory"))
	}
	return config, errors.Join(problems...)
}

func requireLoopback(name, address string) error {
	if _, err := app.ParseAddress(address); err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	host, port, _ := net.SplitHostPort(address) // just checked
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("%s must be on loopback in dev mode, such as 127.0.0.1:%s, not %q", name, port, address)
	}
	return nil
}

// keptToken is the given token, else the one in the file, else a new one. The file then holds it.
func keptToken(file, given string) (string, error) {
	saved, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	token := cmp.Or(given, strings.TrimSpace(string(saved)), "dev_"+rand.Text())
	return token, os.WriteFile(file, []byte(token+"\n"), 0o600)
}

// registerDevRacks registers each rack once: one that someone deleted stays deleted.
func registerDevRacks(ctx context.Context, svc *service.Service) error {
	for _, spec := range sandbox.DevSpecs() {
		if spec.Plain {
			continue
		}
		filter := rack.AuditFilter{Rack: spec.Name, Action: rack.ActionRackRegister, Outcome: rack.AuditAccepted}
		past, err := svc.AuditLog(ctx, service.Local(), filter, service.Paging{Limit: 1})
		if err != nil {
			return err
		}
		if len(past.Items) > 0 {
			continue
		}
		registration := service.Registration{Name: spec.Name, Region: sandbox.DefaultRegion, Version: sandbox.DefaultVersion.String()}
		if _, err := svc.Register(ctx, service.Local(), registration); err != nil {
			return fmt.Errorf("register %s: %w", spec.Name, err)
		}
	}
	return nil
}
