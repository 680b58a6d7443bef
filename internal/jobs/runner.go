package jobs

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/webhook"
)

// DefaultWorkers is high because a worker spends its time waiting for the cloud, holding no
// database connection.
const DefaultWorkers = 200

// Config is what the workers need.
type Config struct {
	Store   *store.Store
	Service *service.Service
	Cloud   cloud.Provider
	Logger  *slog.Logger
	Metrics Metrics // nil: none

	Workers       int           // runs at once, not counting slow ones; 0: DefaultWorkers
	Poll          time.Duration // between checks of a waiting apply; 0: a second
	Waits         steps.Waits
	DriftInterval time.Duration  // between checks of one rack; 0: no periodic checks
	AWSCallRate   float64        // the provider's calls a second; 0: its default
	WebhookAllow  []netip.Prefix // the private addresses that webhooks may reach
}

// Metrics records what the workers do.
type Metrics interface {
	TookOver(applies int)
	Backlog(live int, oldestQueued time.Duration)
	BacklogUnknown()
	WaitedForAWS(time.Duration)
	Troubles(counts store.Troubles, known bool)
}

type noMetrics struct{}

func (noMetrics) TookOver(int)                  {}
func (noMetrics) Backlog(int, time.Duration)    {}
func (noMetrics) BacklogUnknown()               {}
func (noMetrics) WaitedForAWS(time.Duration)    {}
func (noMetrics) Troubles(store.Troubles, bool) {}

type runner struct {
	Config
	slots   slots
	sender  *webhook.Sender
	live    atomic.Int64 // applies in the whole fleet, as of the last sweep
	running atomic.Int64 // runs in progress on this replica
}

const (
	jobTimeout = 5 * time.Minute
	// handoverGrace is how long a run may take to end by itself at shutdown.
	handoverGrace = 3 * time.Second
)

// Run works until ctx ends. Runs in progress then end or are interrupted, and leave their applies
// for any replica to resume.
func Run(ctx context.Context, config Config) error {
	r := &runner{Config: config, slots: make(slots, cmp.Or(config.Workers, DefaultWorkers)), sender: webhook.NewSender(config.WebhookAllow)}
	r.Poll = cmp.Or(r.Poll, time.Second)
	if r.Metrics == nil {
		r.Metrics = noMetrics{}
	}

	working, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	workers, queues := river.NewWorkers(), map[string]river.QueueConfig{}
	for _, kind := range r.jobKinds() {
		kind.addWorker(workers)
		queues[kind.queue] = kind.config
	}
	var reindexing river.PeriodicSchedule // nil: River's own
	if !r.Store.OwnsTables() {
		reindexing = river.NeverSchedule()
	}
	const cooldown = 20 * time.Millisecond
	client, err := river.NewClient(riverpgxv5.New(r.Store.JobPool()), &river.Config{
		Workers:           workers,
		Queues:            queues,
		FetchCooldown:     cooldown,
		FetchPollInterval: max(r.Poll/4, min(r.Poll, 50*time.Millisecond), cooldown),
		JobTimeout:        jobTimeout,
		ReindexerSchedule: reindexing,
		Logger:            slog.New(atLeast{r.Logger.Handler(), slog.LevelWarn}),
		// The applies table is the record, so finished jobs are of no use for long.
		CompletedJobRetentionPeriod: time.Hour,
		CancelledJobRetentionPeriod: time.Hour,
		DiscardedJobRetentionPeriod: 24 * time.Hour,
	})
	if err != nil {
		return fmt.Errorf("set up the workers: %w", err)
	}
	if err := client.Start(working); err != nil {
		return fmt.Errorf("start the workers: %w", err)
	}

	var upkeep sync.WaitGroup
	r.startUpkeep(ctx, &upkeep)
	<-ctx.Done()
	upkeep.Wait()

	defer time.AfterFunc(handoverGrace, interrupt).Stop()
	stopping, giveUp := context.WithTimeout(context.WithoutCancel(ctx), 3*handoverGrace)
	defer giveUp()
	if err := client.Stop(stopping); err != nil {
		r.Logger.Warn("workers did not stop in time; the sweeper will take their applies over", "error", err)
	}
	return nil
}

// atLeast keeps River's routine messages out of the log.
type atLeast struct {
	slog.Handler
	level slog.Level
}

func (h atLeast) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= h.level && h.Handler.Enabled(ctx, level)
}
