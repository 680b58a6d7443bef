package service

import (
	"context"
	"errors"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// cloudTimeout bounds how long a request may spend reading a cluster, once it has been admitted.
const cloudTimeout = 25 * time.Second

// readerOf puts those who can change racks ahead of those who only watch them.
func readerOf(c Caller) cloud.Reader {
	operator := c.Can(rack.Operator)
	return cloud.Reader{ID: c.ID, Preferred: operator, ForChange: operator && c.changing}
}

// readCloud reads from a rack's cloud, with the calls that applies leave over. Without any it refuses as busy.
// Another failure is a CodeCloudError refusal that keeps its cause in the chain.
func readCloud[T any](ctx context.Context, s *Service, c Caller, access rack.Access, read func(context.Context, cloud.Conn) (T, error)) (seen T, err error) {
	ctx, over := context.WithCancel(ctx)
	defer over()
	conn := s.cloud.Connect(access)
	admitted, err := conn.AWS.Admit(ctx, readerOf(c))
	if err == nil {
		bounded, cancel := context.WithTimeout(admitted, cloudTimeout)
		defer cancel()
		seen, err = read(bounded, conn)
		if err != nil && ctx.Err() == nil && bounded.Err() != nil && limitIn(err) == nil {
			return seen, noAnswer(access.Cluster, cloudTimeout)
		}
	}
	switch {
	case err == nil, rack.IsBusy(err):
		return seen, err
	case ctx.Err() != nil:
		return seen, ctx.Err()
	}
	if limit := limitIn(err); limit != nil {
		busy := rack.Busy("cluster %q cannot be read now, since %s: try again shortly", access.Cluster, limit.Message)
		busy.RetryAfter = cloud.ReadPatience / 2
		return seen, busy
	}
	return seen, &cloudFailure{rack.Errorf(rack.CodeCloudError, "cannot read cluster %q: %v", access.Cluster, err), err}
}

// persistently repeats a read that meets a passing fault. Among many racks some read always does, and that should stop none of them.
func persistently(ctx context.Context, read func() error) error {
	const tries, pause = 4, 500 * time.Millisecond
	for try := 1; ; try++ {
		if err := read(); try == tries || !cloud.Is(err, cloud.Transient) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// limitIn is the limit of rackd's own that stopped a read, or nil.
func limitIn(err error) *cloud.Error {
	for _, limit := range []*cloud.Error{cloud.ErrNoCapacity, cloud.ErrTooManyLargeReads} {
		if errors.Is(err, limit) {
			return limit
		}
	}
	return nil
}

type cloudFailure struct {
	refusal *rack.Error
	cause   error
}

func (f *cloudFailure) Error() string   { return f.refusal.Detail }
func (f *cloudFailure) Unwrap() []error { return []error{f.refusal, f.cause} }
