package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

const (
	monitorPeriod = time.Second
	// probeTimeout is how long the database has to answer the monitor or Ping.
	probeTimeout = 3 * time.Second
	// missedSweeps is for how many SweepTimeouts no sweep may complete before the replica is not ready.
	missedSweeps = 3
)

// monitor ends the stalled sessions of any replica, and replaces this one's connections if they are suspect.
// Otherwise each connection that a network fault has silenced would cost its next user a timeout.
func (s *Store) monitor(ctx context.Context) error {
	err := s.endStalledSessions(ctx, s.probe)
	if errors.Is(err, context.DeadlineExceeded) {
		s.suspect.Store(true)
	}
	if time.Since(s.replaced) > s.timeouts.silence && s.suspect.Swap(false) {
		s.replaced = time.Now()
		for _, pool := range s.all() {
			pool.Reset()
		}
	}
	return err
}

// endStalledSessions frees the locks of replicas that have fallen silent in the middle of a batch.
//
// Postgres before 17 has no setting for that. Such a session counts as active, so the idle timeouts do not
// apply; statement_timeout does not interrupt a read from the client; and a proxy answers keepalives.
func (s *Store) endStalledSessions(ctx context.Context, db querier) error {
	pids, err := collect(ctx, db, func(row pgx.Row) (pid int, err error) {
		err = row.Scan(&pid, nil)
		return pid, err
	}, `SELECT pid, pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL) stalled
		WHERE state = 'active' AND wait_event_type = 'Client' AND state_change < now() - $1::interval
			AND pg_get_userbyid(usesysid) = session_user AND stalled.pid = ANY (ARRAY(SELECT pid`+holders(sessionMark)+`))`,
		pgx.QueryExecModeSimpleProtocol, s.timeouts.silence)
	if len(pids) > 0 {
		s.log.Warn("ended the database sessions of a replica that fell silent inside a transaction", "pids", pids)
	}
	return failed(ctx, "end stalled sessions", err)
}

// Ping reports whether this replica is ready: the database answers and accepts writes and, if the replica
// sweeps, its sweeps complete. The error's refusal names the cause, and may be shown to anyone.
func (s *Store) Ping(ctx context.Context) error {
	// Probes need no token, so those that overlap share one query.
	answer := s.pings.DoChan("", func() (any, error) { return nil, s.checkWritable(context.WithoutCancel(ctx)) })
	select {
	case <-ctx.Done():
		return noAnswer(ctx.Err())
	case result := <-answer:
		if result.Err != nil {
			return result.Err
		}
	}
	if swept := s.swept.Load(); swept != nil && time.Since(*swept) > missedSweeps*s.SweepTimeout() {
		return rack.Errorf(rack.CodeUnavailable,
			"this replica has not been able to check the database for abandoned applies for %s: its log has the cause", time.Since(*swept).Round(time.Second))
	}
	return nil
}

func (s *Store) checkWritable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var readOnly bool
	err := s.probe.QueryRow(ctx, `SELECT current_setting('transaction_read_only')::boolean`, pgx.QueryExecModeSimpleProtocol).Scan(&readOnly)
	if readOnly || errors.Is(err, context.DeadlineExceeded) {
		s.suspect.Store(true) // new sessions may reach a new primary, or get another default
	}
	switch {
	case err != nil:
		return noAnswer(err)
	case readOnly:
		return readOnlyDatabase()
	}
	return nil
}

func noAnswer(cause error) error {
	return fmt.Errorf("%w: %w", rack.Errorf(rack.CodeUnavailable, "the database does not answer"), cause)
}
