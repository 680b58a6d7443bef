package store

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// deadlines gives every use of a pool a timeout, River's included, which fetches jobs with none. It is a
// tracer because pgx makes each call under the context that its tracer returns. The timeout has to be on
// this side: a statement_timeout cannot get through a connection that has gone silent.
type deadlines struct {
	limit   time.Duration
	suspect *atomic.Bool
}

var errNoAnswer = errors.New("the database did not answer in time")

type cancelKey struct{}

func (d deadlines) start(ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeoutCause(ctx, d.limit, errNoAnswer)
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (d deadlines) end(ctx context.Context, err error) {
	if err != nil && (errors.Is(context.Cause(ctx), errNoAnswer) || hasState(err, readOnlyState)) {
		d.suspect.Store(true)
	}
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelFunc); ok {
		cancel()
	}
}

func (d deadlines) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	// River rebuilds its indexes daily, under a longer timeout of its own.
	if strings.HasPrefix(data.SQL, "REINDEX ") || strings.HasPrefix(data.SQL, "DROP INDEX ") {
		return ctx
	}
	return d.start(ctx)
}

func (d deadlines) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	d.end(ctx, data.Err)
}

func (d deadlines) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return d.start(ctx)
}

func (deadlines) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (d deadlines) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchEndData) {
	d.end(ctx, data.Err)
}

func (d deadlines) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	return d.start(ctx)
}

// TraceAcquireEnd ignores the error, since a pool that is used up says nothing about its connections.
func (d deadlines) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireEndData) {
	d.end(ctx, nil)
}
