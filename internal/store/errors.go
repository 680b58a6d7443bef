package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rackd/rackd/internal/rack"
)

// ErrLeaseLost means that the apply has ended or has passed to another job. Nothing was written.
var ErrLeaseLost = errors.New("the lease on the apply is lost")

// The SQLSTATE codes that the store acts on.
const (
	leaseLostState   = "RK001" // raised by hold_lease
	outdatedState    = "25RK1" // raised by refuse_outdated_replica
	readOnlyState    = "25006"
	deniedState      = "42501"
	lockTimeoutState = "55P03"
	deadlockState    = "40P01"
)

// NoRack is the refusal for a rack that does not exist, or that the caller may not know of.
func NoRack(name string) error {
	return rack.Errorf(rack.CodeNotFound, "no rack is named %.64q", name)
}

// NoApply is NoRack for an apply.
func NoApply(id string) error {
	return rack.Errorf(rack.CodeNotFound, "no apply has the id %.64q", id)
}

// NoProposal is NoRack for a proposal.
func NoProposal(id string) error {
	return rack.Errorf(rack.CodeNotFound, "no proposal has the id %.64q", id)
}

// NoRollout is NoRack for a rollout.
func NoRollout(id string) error {
	return rack.Errorf(rack.CodeNotFound, "no rollout has the id %.64q", id)
}

// NoWebhook does not repeat the name, in case a URL was given for it.
func NoWebhook() error {
	return rack.Errorf(rack.CodeNotFound, "no webhook has that name")
}

// NoFreeze is the refusal for a freeze that does not exist, or is over.
func NoFreeze(name string) error {
	return rack.Errorf(rack.CodeNotFound, "no freeze is named %.64q", name)
}

// KeyReused is the refusal for an idempotency key that was first sent with another request.
func KeyReused() error {
	return rack.Errorf(rack.CodeIdempotencyMismatch, "this Idempotency-Key was already used for a different request: send a new key")
}

func readOnlyDatabase() error {
	return rack.Errorf(rack.CodeUnavailable, "the database is read-only, so nothing can be changed: try again once it accepts writes")
}

// failed adds what we were doing to an error, and marks an outage as one. Refusals pass as they are.
func failed(ctx context.Context, doing string, err error) error {
	if _, refusal := errors.AsType[*rack.Error](err); err == nil || refusal {
		return err
	}
	if hasState(err, leaseLostState) {
		return ErrLeaseLost
	}
	if hasState(err, outdatedState) {
		outdated := rack.Errorf(rack.CodeUnavailable,
			"a newer rackd has upgraded the database, so this replica can only read: nothing was changed; try again, or send the request to an upgraded replica")
		outdated.RetryAfter = time.Second
		return fmt.Errorf("%s: %w: %w", doing, outdated, err)
	}
	if hasState(err, lockTimeoutState) {
		busy := rack.Busy("another session holds a lock in the database that this request needs: nothing was changed; try again shortly")
		return fmt.Errorf("%s: %w: %w", doing, busy, err)
	}
	if hasState(err, readOnlyState) {
		return fmt.Errorf("%s: %w: %w", doing, readOnlyDatabase(), err)
	}
	if ctx.Err() == nil && isOutage(err) {
		unavailable := rack.Errorf(rack.CodeUnavailable, "the database is unavailable: try again shortly")
		if errors.Is(err, context.DeadlineExceeded) { // it may only be load
			unavailable.RetryAfter = time.Second
		}
		return fmt.Errorf("%s: %w: %w", doing, unavailable, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

func isOutage(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if fromServer, ok := errors.AsType[*pgconn.PgError](err); ok {
		// The classes are connection, transaction state (a standby, an idle timeout), resources and shutdown.
		switch fromServer.Code[:2] {
		case "08", "25", "53", "57":
			return true
		}
		return false
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func hasState(err error, states ...string) bool {
	fromServer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(states, fromServer.Code)
}

func violates(err error, constraint string) bool {
	fromServer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && fromServer.ConstraintName == constraint
}

// storable replaces what a text column cannot hold, for text that must be recorded whatever it is.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
