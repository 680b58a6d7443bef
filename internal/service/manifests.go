package service

import (
	"context"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Manifests renders the Karpenter objects of the stored values: none while Karpenter is off.
func (s *Service) Manifests(ctx context.Context, c Caller, name string) ([]rack.Object, error) {
	_, objects, err := s.rendered(ctx, c, name)
	return objects, err
}

func (s *Service) rendered(ctx context.Context, c Caller, name string) (rack.Rack, []rack.Object, error) {
	r, err := s.Rack(ctx, c, name)
	if err != nil || !params.KarpenterEnabled.Of(r.Values) {
		return r, nil, err
	}
	objects, err := karpenter.Render(r.Cluster, r.Values)
	return r, objects, err
}
