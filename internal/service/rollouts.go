package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/userdata"
	"github.com/rackd/rackd/internal/wording"
)

// CreateRollout plans a change on every selected rack, and starts to roll it out unless some rack needs approval.
// It refuses if any rack has a blocker. A replay returns the first rollout as it is now.
func (s *Service) CreateRollout(ctx context.Context, c Caller, spec RolloutSpec) (r rack.Rollout, err error) {
	write := Write{Action: rack.ActionRolloutCreate, Reason: spec.Reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := cmp.Or(c.Require(rack.Operator), spec.validate()); err != nil {
		return r, err
	}
	spec.Change = spec.normalized()
	key, err := keyOf(c, spec.IdempotencyKey, struct {
		Spec       RolloutSpec
		OnBehalfOf string
	}{spec, c.OnBehalfOf})
	if err != nil {
		return r, err
	}
	return s.createRollout(ctx, c, write, key, func() (RolloutPlan, error) {
		p, err := s.planRollout(ctx, c, spec)
		if err == nil {
			err = c.checkRollout(p, spec.Change)
		}
		return p, err
	})
}

// checkRollout refuses a plan that may not go ahead, or that the caller cannot have approved.
func (c Caller) checkRollout(p RolloutPlan, ch Change) error {
	if err := p.check(ch); err != nil || !p.NeedsApproval {
		return err
	}
	return c.requirePerson("propose")
}

// check refuses a plan that may not go ahead. Where nobody will approve it, its author has to confirm its risks.
func (p RolloutPlan) check(ch Change) error {
	total := p.Total()
	if len(total.Blockers) > 0 {
		var messages []string
		for _, blocker := range total.Blockers {
			messages = append(messages, blocker.Message)
		}
		return &rack.Error{Code: rack.CodeBlocked, Detail: "this rollout is blocked: " + wording.First(5, messages, "; ", "; and "), Blockers: total.Blockers}
	}
	if p.NeedsReason {
		return requireReason(ch.Reason, "by the policy of one of the racks")
	}
	if p.NeedsApproval && ch.RiskDigest == "" {
		return nil
	}
	return checkConfirmed(ch.Request, total.Risks)
}

// createRollout stores the plan that checked returns, unless the key has been used.
func (s *Service) createRollout(ctx context.Context, c Caller, write Write, key store.Key, checked func() (RolloutPlan, error)) (rack.Rollout, error) {
	if first, replayed, err := s.store.ReplayRollout(ctx, key); replayed || err != nil {
		return first, err
	}
	p, err := checked()
	if err != nil {
		// A replay comes before any refusal, which the first request's own applies may have caused.
		first, replayed, failed := s.store.ReplayRollout(ctx, key)
		if replayed {
			return first, nil
		}
		return rack.Rollout{}, cmp.Or(failed, err)
	}
	r := p.Rollout
	r.ID, r.Reason, r.Author, r.Stage = uuid.Must(uuid.NewV7()).String(), strings.TrimSpace(write.Reason), c.signer(), 1
	if r.Status = rack.RolloutRunning; p.NeedsApproval {
		r.Status, r.Detail = rack.RolloutPending, "it waits for a second person to approve it"
	}
	for _, planned := range p.Racks {
		member := rack.Member{Rack: planned.Rack, RackID: planned.RackID, Stage: planned.Stage, Status: rack.MemberWaiting}
		if planned.Unchanged {
			member.Status = rack.MemberUnchanged
		}
		r.Members = append(r.Members, member)
	}
	if r.Digest, err = rolloutDigest(r, p.Racks); err != nil {
		return rack.Rollout{}, err
	}
	write.Target = r.ID
	detail := fmt.Sprintf("%s, on %s in %s, digest %s", r.Title, wording.Count(len(r.Members), "rack"), wording.Count(len(r.Soaks), "stage"), r.Digest)
	return s.store.CreateRollout(ctx, r, p.Racks, key, write.accepted(c, detail))
}

// rolloutDigest covers each rack's stage, values and risks, the pace and the reason.
func rolloutDigest(r rack.Rollout, plans []rack.RackPlan) (string, error) {
	return shortSum(struct {
		Racks       []rack.RackPlan
		Soaks       []time.Duration
		MaxParallel int
		Reason      string
	}{maskEach(plans, func(p rack.RackPlan) rack.RackPlan {
		p.Effects = rack.Effects{Changes: p.Effects.Changes} // the request has the digest of the risks
		return p
	}), r.Soaks, r.MaxParallel, r.Reason})
}

// Rollout reads a rollout. To a caller who does not reach all of its racks, it does not exist.
func (s *Service) Rollout(ctx context.Context, c Caller, id string) (rack.Rollout, error) {
	if err := c.Require(rack.Viewer); err != nil {
		return rack.Rollout{}, err
	}
	if !formats.IsText(id) {
		return rack.Rollout{}, store.NoRollout(id)
	}
	r, err := s.store.Rollout(ctx, id)
	if err == nil && !c.reachesAll(r) {
		return rack.Rollout{}, store.NoRollout(id)
	}
	return masked(c, r, maskRollout), err
}

func (c Caller) reachesAll(r rack.Rollout) bool {
	return !slices.ContainsFunc(r.Members, func(m rack.Member) bool { return !c.Racks.Match(m.Rack) })
}

// AgreedPlan reads the plan that a rollout was created with.
func (s *Service) AgreedPlan(ctx context.Context, c Caller, id string) (p RolloutPlan, err error) {
	if p.Rollout, err = s.Rollout(ctx, c, id); err != nil {
		return p, err
	}
	p.NeedsApproval = p.Rollout.Status == rack.RolloutPending
	err = s.capacity.queues.run(ctx, c.ID, func() (err error) { // like a queue, it can be larger than any page
		p.Racks, err = s.store.RackPlans(ctx, id, "")
		return err
	})
	return masked(c, p, maskRolloutPlan), err
}

// Rollouts lists those whose racks the caller all reaches, newest first: those with the status, or all if it is empty.
func (s *Service) Rollouts(ctx context.Context, c Caller, status rack.RolloutStatus, paging Paging) (Page[rack.Rollout], error) {
	if err := cmp.Or(c.Require(rack.Viewer), cleanChoice("status", &status, rack.RolloutStatuses)); err != nil {
		return Page[rack.Rollout]{}, err
	}
	return listing[rack.Rollout]{
		name: "rollouts",
		read: func(after cursor, limit int) (store.Page[rack.Rollout], error) {
			return s.store.RolloutPage(ctx, status, c.Racks, after.Key, limit)
		},
		mark: func(r rack.Rollout) cursor { return cursor{Key: r.ID} },
		mask: maskRollout,
	}.page(ctx, s, c, paging)
}

func maskRollout(r rack.Rollout) rack.Rollout {
	r.Detail, r.Members = userdata.MaskText(r.Detail), maskEach(r.Members, func(m rack.Member) rack.Member {
		m.Detail = userdata.MaskText(m.Detail)
		return m
	})
	return r
}
