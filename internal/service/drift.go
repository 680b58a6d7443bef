package service

import (
	"context"
	"time"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// Drift compares the stored values with the live cluster, and records the result for the rack list.
func (s *Service) Drift(ctx context.Context, c Caller, name string) (rack.Drift, error) {
	r, err := s.storedRack(ctx, c, name)
	if err != nil {
		return rack.Drift{}, err
	}
	drift, err := s.checkDrift(ctx, c, r)
	return masked(c, drift, maskDrift), err
}

// driftChecker is who the periodic checks read as.
var driftChecker = Caller{Principal: rack.Principal{ID: "drift checks"}}

// CheckDrift is a worker's Drift. A cluster that cannot be read is recorded as such, and is no
// error. A rack that is gone, or in the middle of an apply, is skipped.
func (s *Service) CheckDrift(ctx context.Context, rackID int64) error {
	r, found, err := s.store.RackByID(ctx, rackID)
	if !found || r.LiveApply != "" {
		return err
	}
	if _, err = s.checkDrift(ctx, driftChecker, r); rack.CodeOf(err) == rack.CodeCloudError {
		return nil
	}
	return err
}

func (s *Service) checkDrift(ctx context.Context, c Caller, r rack.Rack) (drift rack.Drift, err error) {
	cluster, err := s.observe(ctx, c, r.Access, plan.DriftScope(r))
	if cause := context.Cause(ctx); err != nil && rack.CodeOf(cause) == rack.CodeCloudError { // see WithPatience
		ctx, err = context.WithoutCancel(ctx), cause
	}
	check := rack.DriftCheck{Time: time.Now().UTC()}
	var zones []rack.SystemZone
	switch {
	case err == nil:
		if drift, err = inTurn(ctx, s, c, func() (rack.Drift, error) { return plan.Drift(r, cluster), nil }); err != nil {
			return drift, err
		}
		check, zones = checkOf(drift), plan.SystemZones(r, cluster)
	case rack.CodeOf(err) == rack.CodeCloudError:
		check.Error = err.Error()
	default: // nothing was learned about the cluster
		return drift, err
	}
	// What an apply has yet to do is not drift.
	if r.LiveApply == "" {
		// The answer holds even if the database takes no writes.
		if err := s.store.RecordCheck(ctx, r, check, zones); err != nil && ctx.Err() == nil {
			s.log.Warn("a drift check was not recorded", "rack", r.Name, "error", err)
		}
	}
	return drift, err
}

// WithPatience limits the reads of a cluster. A check for drift that runs out of it records the cluster as unreachable.
func WithPatience(ctx context.Context, cluster string, patience time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, noAnswer(cluster, patience))
}

func noAnswer(cluster string, waited time.Duration) error {
	return rack.Errorf(rack.CodeCloudError, "cluster %q did not answer within %s", cluster, waited)
}

func checkOf(drift rack.Drift) rack.DriftCheck {
	const mostProblems = 10
	return rack.DriftCheck{
		Time: time.Now().UTC(), Differences: len(drift.Differences), Nodes: drift.Nodes, Ready: &drift.Ready,
		Problems: drift.Problems[:min(len(drift.Problems), mostProblems)],
	}
}
