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
	return masked(c, objects, func(objects []rack.Object) []rack.Object { return maskEach(objects, maskObject) }), err
}

// rendered does not mask what it returns.
func (s *Service) rendered(ctx context.Context, c Caller, name string) (rack.Rack, []rack.Object, error) {
	r, err := s.storedRack(ctx, c, name)
	if err != nil || !params.KarpenterEnabled.Of(r.Values) {
		return r, nil, err
	}
	objects, err := inTurn(ctx, s, c, func() ([]rack.Object, error) { return karpenter.Render(r.Cluster, r.Settings) })
	if err == nil {
		// Decoded, a document takes several times the room of its text.
		const growth, bytesPerObject = 4, 4 << 10
		err = s.capacity.loaded.holdForRequest(ctx, c, growth*textSize(r.Values)+bytesPerObject*len(objects))
	}
	return r, objects, err
}
