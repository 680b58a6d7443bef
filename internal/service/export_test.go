package service

import (
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// BeforeValidatingQueued calls hook each time that Finish is about to validate a queued apply.
func (s *Service) BeforeValidatingQueued(hook func(rack.Request)) {
	s.resolve = func(r rack.Rack, req rack.Request) (plan.Resolution, error) {
		hook(req)
		return plan.Resolve(r, req)
	}
}
