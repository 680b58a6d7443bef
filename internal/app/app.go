// Package app wires rackd together: the settings, the store, the workers and the HTTP servers.
// It is the one place that does so, for the real program and for tests alike.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/api"
	"github.com/rackd/rackd/internal/api/web"
	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
)

// App is a running replica.
type App struct {
	URL        string
	MetricsURL string // empty without a separate listener
	Service    *service.Service

	store *store.Store
	log   *slog.Logger
	parts *errgroup.Group
}

// Start migrates the database and serves until ctx ends. The caller must call Wait.
func Start(ctx context.Context, config Config, awsConfig aws.Config, log *slog.Logger) (_ *App, err error) {
	// Listening comes first, so that a taken port stops start-up before any migration.
	listeners, err := listen(config)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			listeners.close()
		}
	}()
	metrics := newMetrics(config)
	db, err := store.Open(ctx, config.DatabaseURL,
		store.WithLeaseTerm(config.LeaseTerm), store.CheckAfterApplies(config.DriftInterval > 0),
		store.WithLogger(log), store.OnTransition(metrics.transition))
	if err != nil {
		return nil, fmt.Errorf("DATABASE_URL: %w", err)
	}
	metrics.watchPool(db.Pool())
	provider := cloud.NewProvider(awsConfig, cloud.Options{CallsPerSecond: config.AWSCallRate, OnCall: metrics.cloudCall})
	svc := service.New(service.Config{Store: db, Cloud: provider, Logger: log, RateLimit: config.RateLimit, SignIn: config.SignIn})
	if config.BootstrapToken != "" {
		if err := svc.Bootstrap(ctx, config.BootstrapToken); err != nil {
			db.Close()
			return nil, fmt.Errorf("RACKD_BOOTSTRAP_TOKEN: %w", err)
		}
	}

	// If one part fails, the others shut down.
	parts, ctx := errgroup.WithContext(ctx)
	a := &App{URL: listeners.main.url(), Service: svc, store: db, log: log, parts: parts}
	front := api.New(api.Config{Service: svc, Logger: log, ConvoxOrg: config.ConvoxOrg, OnRequest: metrics.request, Closing: ctx})
	console := web.New(web.Config{Service: svc, Logger: log, OnRequest: metrics.request, SignInLinks: config.SignInLinks})
	parts.Go(func() error {
		return listeners.main.serve(ctx, a.mainRoutes(config.Role, front, console, metrics), log)
	})
	if listeners.metrics != nil {
		a.MetricsURL = listeners.metrics.url()
		parts.Go(func() error { return listeners.metrics.serve(ctx, metricsRoutes(front, metrics), log) })
	}
	if config.Role != RoleAPI {
		parts.Go(func() error {
			return jobs.Run(ctx, jobs.Config{
				Store: db, Service: svc, Cloud: provider, Logger: log, Metrics: metrics,
				Workers: config.Workers, Poll: config.Poll, Waits: config.Waits, DriftInterval: config.DriftInterval, AWSCallRate: config.AWSCallRate,
				WebhookAllow: config.WebhookAllow,
			})
		})
	}
	log.Info("started", "url", a.URL, "metrics_url", a.MetricsURL, "role", config.Role, "version", config.Version)
	return a, nil
}

// Wait returns once the replica has shut down: its requests are answered, its streams ended, and
// its applies handed over.
func (a *App) Wait() error {
	err := a.parts.Wait()
	a.store.Close()
	a.log.Info("stopped")
	return err
}

// Serve runs a replica with the settings of the environment on top of config, until ctx ends.
func Serve(ctx context.Context, config Config, logs io.Writer) error {
	if err := config.Load(os.Getenv); err != nil {
		return err
	}
	log := config.Logger(logs)
	slog.SetDefault(log)
	LimitMemory()
	awsConfig, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return fmt.Errorf("the AWS settings (AWS_PROFILE, AWS_CONFIG_FILE and the other AWS_ variables): %w", err)
	}
	a, err := Start(ctx, config, awsConfig, log)
	if errors.Is(err, context.Canceled) {
		return nil // asked to stop while starting
	}
	if err != nil {
		return err
	}
	return a.Wait()
}

// shutdownLimit fits the 30 seconds that Kubernetes allows by default. An orderly shutdown takes less.
const shutdownLimit = 28 * time.Second

// UntilSignalled ends at SIGINT or SIGTERM. A second signal ends the process at once, and so does a shutdown
// that outlasts its limit. Neither loses anything.
func UntilSignalled() context.Context {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		restore()
		exitAtShutdownLimit(slog.Default(), os.Exit)
	})
	return ctx
}

func exitAtShutdownLimit(log *slog.Logger, exit func(code int)) {
	time.Sleep(shutdownLimit)
	time.AfterFunc(time.Second, func() { exit(1) }) // in case the log is what hangs
	log.Error("exiting, because the shutdown did not end in time", "seconds", shutdownLimit.Seconds())
	exit(1)
}
