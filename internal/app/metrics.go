package app

import (
	"net/http"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// metrics are one replica's. No label holds a rack's name, so their number does not grow with the fleet.
type metrics struct {
	handler http.Handler
	factory promauto.Factory

	requests, applies, calls, throttles *prometheus.CounterVec
	requestTime, applyTime              *prometheus.HistogramVec
	takeovers, awsWait                  prometheus.Counter
	// The fleet's gauges have no labels. As vectors, they are absent until a worker has measured them.
	live, queueAge, drifted, unreachable, needingAttention *prometheus.GaugeVec
}

func newMetrics(config Config) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("rackd_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}

	m := &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		factory:  with,
		requests: counter("http_requests_total", "Requests answered.", "method", "route", "status"),
		requestTime: histogram("http_request_duration_seconds", "Time to answer a request, waits and streams included.",
			[]float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 60}, "method", "route"),
		applies: counter("applies_total", "Applies that this replica ended.", "kind", "status"),
		applyTime: histogram("apply_duration_seconds", "Time from an apply's start to its end.",
			[]float64{1, 5, 15, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400}, "kind", "status"),
		live:             gauge("applies_live", "Applies in progress, across all replicas."),
		queueAge:         gauge("queue_oldest_age_seconds", "How long the oldest queued apply has waited, across all replicas."),
		drifted:          gauge("racks_drifted", "Racks that had drift when they were last read."),
		unreachable:      gauge("racks_unreachable", "Racks whose last check could not read the cluster."),
		needingAttention: gauge("racks_needing_attention", "Racks that an apply has left needing attention."),
		takeovers:        counter("takeovers_total", "Applies taken over from a worker that stopped renewing its lease.").WithLabelValues(),
		awsWait:          counter("aws_capacity_wait_seconds_total", "Time that applies spent behind a backlog of calls to their AWS account.").WithLabelValues(),
		calls:            counter("cloud_calls_total", "Requests to AWS, retries included.", "service", "operation"),
		throttles:        counter("cloud_throttles_total", "Requests that AWS throttled.", "service", "operation"),
	}
	// An alert on increase() misses a series that starts at 1.
	for _, kind := range rack.ApplyKinds() {
		for _, status := range []rack.Status{
			rack.StatusSucceeded, rack.StatusRolledBack, rack.StatusNeedsAttention, rack.StatusCancelled, rack.StatusRejected,
		} {
			m.applies.WithLabelValues(string(kind), string(status))
		}
	}
	gauge("build_info", "Always 1.", "version", "role").WithLabelValues(config.Version, string(config.Role)).Set(1)
	return m
}

func (m *metrics) watchPool(pool *pgxpool.Pool) {
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "db_connections_in_use", Help: "Connections taken from the pool."},
		func() float64 { return float64(pool.Stat().AcquiredConns()) })
	m.factory.NewCounterFunc(prometheus.CounterOpts{Name: "db_wait_seconds_total", Help: "Time spent waiting for a connection."},
		func() float64 { return pool.Stat().EmptyAcquireWaitTime().Seconds() })
}

func (m *metrics) request(method, route string, status int, took time.Duration) {
	m.requests.WithLabelValues(method, route, strconv.Itoa(status)).Inc()
	m.requestTime.WithLabelValues(method, route).Observe(took.Seconds())
}

func (m *metrics) cloudCall(service, operation string, throttled bool) {
	m.calls.WithLabelValues(service, operation).Inc()
	if throttles := m.throttles.WithLabelValues(service, operation); throttled {
		throttles.Inc()
	}
}

// transition counts the applies that end, and times those that had started.
func (m *metrics) transition(t store.Transition) {
	a := t.Apply
	if !a.Status.Ended() {
		return
	}
	m.applies.WithLabelValues(string(a.Request.Kind), string(a.Status)).Inc()
	if !a.StartedAt.IsZero() {
		m.applyTime.WithLabelValues(string(a.Request.Kind), string(a.Status)).Observe(a.FinishedAt.Sub(a.StartedAt).Seconds())
	}
}

func (m *metrics) TookOver(n int) { m.takeovers.Add(float64(n)) }

func (m *metrics) WaitedForAWS(wait time.Duration) { m.awsWait.Add(wait.Seconds()) }

func (m *metrics) Backlog(live int, oldestQueued time.Duration) {
	m.live.WithLabelValues().Set(float64(live))
	m.queueAge.WithLabelValues().Set(oldestQueued.Seconds())
}

// BacklogUnknown withdraws the gauges, which would otherwise stay at their last values.
func (m *metrics) BacklogUnknown() {
	m.live.Reset()
	m.queueAge.Reset()
}

// Troubles withdraws the gauges if the counts are not known.
func (m *metrics) Troubles(counts store.Troubles, known bool) {
	for gauge, racks := range map[*prometheus.GaugeVec]int{m.drifted: counts.Drifted, m.unreachable: counts.Unreachable, m.needingAttention: counts.NeedingAttention} {
		if known {
			gauge.WithLabelValues().Set(float64(racks))
		} else {
			gauge.Reset()
		}
	}
}
