package plan

import (
	"github.com/rackd/rackd/internal/rack"
)

// Unconfirmed lists the risks that a confirmation does not cover: new ones, and larger increases.
func Unconfirmed(confirmed, now []rack.Risk) []rack.Risk {
	return rack.DigestOf(confirmed).Uncovered(now)
}

// UnconfirmedAtStart lists the risks that reject a queued apply, out of those that its values have
// when it starts.
func UnconfirmedAtStart(a rack.Apply, now []rack.Risk) []rack.Risk {
	if digest := a.Request.RiskDigest; digest != "" {
		return digest.Uncovered(now)
	}
	return Unconfirmed(a.Risks, now)
}

// UnconfirmedInPlan lists the risks that block an apply, out of those in its plan against the cluster.
func UnconfirmedInPlan(a rack.Apply, planned []rack.Risk) []rack.Risk {
	// A change that was planned first was confirmed against the cluster as it was then. Any other was
	// accepted without reading it, so a bare confirm covers whatever the cluster turns out to add.
	if req := a.Request; req.Confirm && req.RiskDigest == "" && !req.Kind.Traits().PlansFirst && !req.Trim {
		return nil
	}
	return UnconfirmedAtStart(a, planned)
}
