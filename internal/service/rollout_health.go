package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// health is what a look at a rack after its soak has found. The zero health is not known yet.
type health struct {
	known   bool
	ailment string // empty if the rack is healthy
	waits   string // why it is not known
}

// endStage moves on if the racks that the stage has changed are healthy, and pauses the rollout if one is not.
func (s *Service) endStage(ctx context.Context, r rack.Rollout) (moved bool, err error) {
	members := slices.DeleteFunc(r.InStage(rack.MemberSucceeded), func(m rack.Member) bool { return m.Healthy })
	found := make([]health, len(members))
	if err := eachMember(ctx, members, func(ctx context.Context, i int) (err error) {
		found[i], err = s.checkHealth(ctx, actingAs(r.Author), members[i])
		return err
	}); err != nil {
		return false, err
	}
	_, err = s.store.WithRollout(ctx, r.ID, func(tx *store.RolloutTx) error {
		locked := tx.Rollout
		if locked.Status != rack.RolloutRunning || locked.Stage != r.Stage || !locked.SoakUntil.Equal(r.SoakUntil) {
			return nil
		}
		for i, h := range found {
			m := locked.Member(members[i].Rack)
			if m.Healthy = h.known && h.ailment == ""; h.ailment != "" {
				m.Status, m.Detail, locked.SoakUntil = rack.MemberUnhealthy, fmt.Sprintf("%.1000s", h.ailment), time.Time{}
			}
		}
		switch unknown := slices.IndexFunc(found, func(h health) bool { return !h.known }); {
		case locked.SoakUntil.IsZero():
			locked.Settle(tx.Now)
		case unknown >= 0:
			locked.Detail = fmt.Sprintf("it waits to check the health of %s, %s", members[unknown].Rack, cmp.Or(found[unknown].waits, "whose account is busy"))
		default:
			locked.EndStage()
			moved = true
		}
		return nil
	})
	return moved && err == nil, err
}

func (s *Service) checkHealth(ctx context.Context, c Caller, m rack.Member) (health, error) {
	r, found, err := s.store.RackByID(ctx, m.RackID)
	switch {
	case err != nil:
		return health{}, err
	case !found:
		return health{known: true, ailment: rackRemoved}, nil
	case r.LiveApply != "":
		return health{waits: "where apply " + r.LiveApply + " is in progress"}, nil
	case r.Status == rack.RackNeedsAttention:
		return health{known: true, ailment: needsAttention}, nil
	}
	var cluster rack.Cluster
	err = persistently(ctx, func() (err error) {
		cluster, err = s.observe(ctx, c, r.Access, plan.HealthScope(r))
		return err
	})
	switch {
	case rack.CodeOf(err) == rack.CodeCloudError:
		return health{known: true, ailment: rejectionIn(err).Message}, nil
	case err != nil:
		return health{}, err
	}
	return health{known: true, ailment: strings.Join(plan.Ailments(r, cluster), "; ")}, nil
}
