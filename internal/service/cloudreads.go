package service

import (
	"context"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// cloudTimeout bounds how long a request may spend reading a cluster.
const cloudTimeout = 25 * time.Second

// readCloud reads from a rack's cloud. A failure is a CodeCloudError refusal that keeps its cause in the chain.
func readCloud[T any](ctx context.Context, s *Service, access rack.Access, read func(context.Context, cloud.Conn) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	seen, err := read(bounded, s.cloud.Connect(access))
	switch {
	case err == nil:
		return seen, nil
	case ctx.Err() != nil:
		return seen, ctx.Err()
	case bounded.Err() != nil:
		return seen, rack.Errorf(rack.CodeCloudError, "cluster %q did not answer within %s", access.Cluster, cloudTimeout)
	}
	return seen, &cloudFailure{rack.Errorf(rack.CodeCloudError, "cannot read cluster %q: %v", access.Cluster, err), err}
}

type cloudFailure struct {
	refusal *rack.Error
	cause   error
}

func (f *cloudFailure) Error() string   { return f.refusal.Detail }
func (f *cloudFailure) Unwrap() []error { return []error{f.refusal, f.cause} }

func (s *Service) observe(ctx context.Context, access rack.Access, scope rack.Scope) (rack.Cluster, error) {
	return readCloud(ctx, s, access, func(ctx context.Context, conn cloud.Conn) (rack.Cluster, error) {
		return cloud.Observe(ctx, conn, scope)
	})
}
