package service

import (
	"context"
	"time"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// Drift compares the stored values with the live cluster, and records the result for the rack list.
func (s *Service) Drift(ctx context.Context, c Caller, name string) (rack.Drift, error) {
	r, err := s.Rack(ctx, c, name)
	if err != nil {
		return rack.Drift{}, err
	}
	return s.checkDrift(ctx, r)
}

// CheckDrift is a worker's Drift. A cluster that cannot be read is recorded as such, and is no
// error. A rack that is gone, or in the middle of an apply, is skipped.
func (s *Service) CheckDrift(ctx context.Context, rackID int64) error {
	r, found, err := s.store.RackByID(ctx, rackID)
	if !found || r.LiveApply != "" {
		return err
	}
	if _, err = s.checkDrift(ctx, r); rack.CodeOf(err) == rack.CodeCloudError {
		return nil
	}
	return err
}

func (s *Service) checkDrift(ctx context.Context, r rack.Rack) (drift rack.Drift, err error) {
	cluster, unread := s.observe(ctx, r.Access, plan.DriftScope(r))
	check := checkOf(drift)
	var zones []rack.SystemZone
	if unread == nil {
		drift, zones = plan.Drift(r, cluster), plan.SystemZones(r, cluster)
		check = checkOf(drift)
	} else {
		check.Error = unread.Error()
	}
	// What an apply has yet to do is not drift.
	if r.LiveApply == "" {
		if err := s.store.RecordCheck(ctx, r, check, zones); err != nil {
			return rack.Drift{}, err
		}
	}
	return drift, unread
}

func checkOf(drift rack.Drift) rack.DriftCheck {
	return rack.DriftCheck{Time: time.Now().UTC(), Differences: len(drift.Differences), Nodes: drift.Nodes}
}
