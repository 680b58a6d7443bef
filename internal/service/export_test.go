package service

import (
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// BeforeValidatingQueued calls hook each time that a change is about to be validated with no lock held,
// as Finish does for every queued apply.
func (s *Service) BeforeValidatingQueued(hook func(rack.Request)) {
	s.resolve = func(r rack.Rack, req rack.Request) (plan.Resolution, error) {
		hook(req)
		return plan.Resolve(r, req)
	}
}
