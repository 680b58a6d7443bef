package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// longestWait is how soon a proposal that is due and cannot start is looked at again, unless something wakes it first.
const longestWait = 30 * time.Second

// look is what was found out about a proposal, or a rollout's rack, with no lock held.
type look struct {
	on      rack.Rack // the rack that it holds for
	planned bool      // against the cluster, which gave the next two
	request rack.Request
	effects *rack.Effects // nil if the change is not valid, or nothing was found out
	stale   string        // why the proposal no longer holds
	failure error         // why nothing was found out
}

// lookLive plans a request again, whose effects were agreed to.
func (s *Service) lookLive(ctx context.Context, c Caller, req rack.Request, agreed rack.Effects, r rack.Rack) look {
	seen := look{on: r, planned: true}
	var (
		planned plan.Plan
		err     error
	)
	if seen.request, err = s.withTarget(ctx, c, r, req); err == nil {
		planned, seen.on, err = s.planLive(ctx, c, r, plan.Input{Request: seen.request})
	}
	return seen.judge(req, agreed, planned.Effects, err)
}

// ready is the change for the gates, validated if it can start on the rack as it was seen. A failure is noted in the look.
func (s *Service) ready(ctx context.Context, c Caller, seen *look, reason string) prepared {
	ready := prepared{Change: Change{Request: seen.request, Reason: reason, PlanFirst: true}, rackID: seen.on.ID}
	if seen.planned && seen.effects != nil && seen.on.LiveApply == "" {
		ready.risks = seen.effects.Risks
		ready.validated, seen.failure = s.validate(ctx, c, seen.on.Name, ready.Change)
	}
	return ready
}

// holdsFor reports whether r is still the rack that was looked at.
func (l look) holdsFor(r rack.Rack) bool { return validation{on: l.on}.holdsFor(r) }

// lookAtValues checks a proposal against its idle rack, and reads no cluster.
func (s *Service) lookAtValues(ctx context.Context, p rack.Proposal, r rack.Rack) look {
	var resolved plan.Resolution
	err := s.capacity.background.run(ctx, r.Name, func() (err error) {
		resolved, err = s.resolve(r, p.Request)
		return err
	})
	return look{on: r}.judge(p.Request, p.Effects, rack.Effects{Changes: resolved.Changes, Risks: resolved.Risks}, err)
}

func (l look) judge(req rack.Request, agreed, now rack.Effects, err error) look {
	switch {
	case rack.CodeOf(err) == rack.CodeInvalid:
		l.stale = "the change no longer holds: " + err.Error()
	case err != nil:
		l.failure = err
	default:
		l.effects, l.stale = &now, plan.Outgrown(req, agreed, now)
	}
	return l
}

// AdvanceProposal is a worker's look at a proposal. It starts it, closes it, or notes when to look again.
func (s *Service) AdvanceProposal(ctx context.Context, id string) error {
	ctx, done := context.WithCancel(ctx)
	defer done()
	p, err := s.store.Proposal(ctx, id)
	if err != nil || !p.Status.Open() {
		return err
	}
	r, found, err := s.store.RackByID(ctx, p.RackID)
	if !found {
		return err
	}
	freezes, err := s.store.Freezes(ctx)
	if err != nil {
		return err
	}
	seen, now := look{on: r}, time.Now()
	switch waits, _ := waitsFor(p, r, freezes, now); {
	case r.LiveApply != "": // its values may yet be rolled back, and its end wakes the proposal
	case waits == "" && now.Before(p.NotAfter):
		seen = s.lookLive(ctx, actingAs(p.Author), p.Request, p.Effects, r)
	case !p.Request.Kind.Traits().Imports: // whose values only the cluster can tell
		seen = s.lookAtValues(ctx, p, r)
	}
	_, err = s.settle(ctx, actingAs(p.Author), p, seen)
	return err
}

// actingAs is who the apply of a proposal or a rollout acts as. The author's rights were checked when that was filed.
func actingAs(author rack.Signer) Caller {
	return Caller{Principal: rack.Principal{ID: author.ID, Name: author.Name, Role: rack.Operator}, OnBehalfOf: author.OnBehalfOf, changing: true}
}

// startIfDue saves a proposal that has just been planned the wait for a worker, which makes up for any failure here.
func (s *Service) startIfDue(ctx context.Context, c Caller, p rack.Proposal, seen look) rack.Proposal {
	settled, err := s.settle(ctx, c, p, seen)
	if err != nil {
		s.log.Warn("a proposal is left to the workers", "proposal_id", p.ID, "error", err)
		return p
	}
	return settled
}

// waitsFor says what keeps an open proposal from starting, and when to look again. It is empty if nothing does.
//
// A proposal starts only on an idle rack. In the queue it could start outside its window, or from other values.
func waitsFor(p rack.Proposal, r rack.Rack, freezes []rack.Freeze, now time.Time) (what string, until time.Time) {
	soon := now.Add(longestWait)
	switch {
	case p.Status == rack.ProposalPending:
		return "it waits for a second person to approve it", p.NotAfter
	case now.Before(p.NotBefore):
		return "it waits for its time", p.NotBefore
	}
	if hold := freeze.On(freezes, r.Labels, now); slices.ContainsFunc(hold.Freezes, p.HeldBy) {
		if !hold.Until.IsZero() && hold.Until.Before(soon) {
			soon = hold.Until
		}
		return fmt.Sprint("it waits while the rack is ", hold), soon
	}
	if waits := holdUp(r, nil, now); waits != "" {
		return waits, soon
	}
	return "", now
}

// settle acts on a look under the rack's lock, if the rack is still as it was then.
func (s *Service) settle(ctx context.Context, c Caller, p rack.Proposal, seen look) (rack.Proposal, error) {
	var ready prepared
	if p.Status == rack.ProposalApproved {
		ready = s.ready(ctx, c, &seen, p.Reason)
	}
	return s.withOpenProposal(ctx, p, func(tx *store.RackTx, p *rack.Proposal) (checkAt time.Time, err error) {
		if p.Status == rack.ProposalApproved && p.Approver.IsZero() && tx.Rack.Policy.RequireApproval {
			p.Status = rack.ProposalPending // the policy came after it was scheduled
		}
		waits, until := waitsFor(*p, tx.Rack, tx.Freezes, tx.Now)
		switch {
		case !seen.holdsFor(tx.Rack):
			return tx.Now, nil
		case seen.stale != "":
			p.Status, p.Detail = rack.ProposalStale, seen.stale
		case waits != "":
			p.Detail = waits
			return until, nil
		case seen.failure != nil:
			refusal := refusalIn(seen.failure)
			if refusal == nil {
				return tx.Now, seen.failure
			}
			p.Detail = "it could not be planned, and is tried again: " + refusal.Detail
			return tx.Now.Add(longestWait), nil
		case ready.validated == nil:
			return tx.Now, nil
		case len(seen.effects.Blockers) > 0:
			p.Status, p.Detail = rack.ProposalStale, blocked(tx.Rack, seen.effects.Blockers).Error()
		default:
			return tx.Now, startProposal(ctx, tx, p, ready)
		}
		return tx.Now, nil
	})
}

// startProposal takes the proposal through the gates, as any other change.
func startProposal(ctx context.Context, tx *store.RackTx, p *rack.Proposal, ready prepared) error {
	ready.clearance = rack.Clearance{ProposalID: p.ID, Approver: p.Approver}
	a, err := accept(ctx, tx, actingAs(p.Author), ready)
	switch cause := rejectionIn(err); {
	case err == nil:
		p.Status, p.ApplyID, p.Detail = rack.ProposalStarted, a.ID, ""
	case cause != nil:
		p.Status, p.Detail = rack.ProposalStale, cause.Message
	case !errors.Is(err, errNotValidated):
		return err
	}
	return nil
}

// withOpenProposal is the only place where one proposal's status changes. Under the rack's lock it closes the proposal if
// its time is over, and otherwise lets change edit it and say when to look again. It returns the proposal as it then stands.
func (s *Service) withOpenProposal(ctx context.Context, p rack.Proposal, change func(*store.RackTx, *rack.Proposal) (time.Time, error)) (rack.Proposal, error) {
	if !p.Status.Open() { // and it may have no rack left to lock
		return p, nil
	}
	err := s.store.WithRack(ctx, p.Rack, func(tx *store.RackTx) (err error) {
		if p, err = tx.Proposal(ctx, p.ID); err != nil || !p.Status.Open() {
			return err
		}
		was, checkAt := p.Status, tx.Now
		if tx.Now.Before(p.NotAfter) {
			checkAt, err = change(tx, &p)
		} else {
			p.Status, p.Detail = rack.ProposalExpired, expiry(p)
		}
		if err == nil {
			p = tx.SaveProposal(p, was, checkAt)
		}
		return err
	})
	return p, err
}

// expiry says why a proposal has not started in time.
func expiry(p rack.Proposal) string {
	why := "nobody approved it"
	if p.Status == rack.ProposalApproved {
		why = "it could not start"
	}
	detail := why + " by " + p.NotAfter.Format(time.RFC3339)
	if p.Status == rack.ProposalApproved && p.Detail != "" {
		detail += " (last seen: " + p.Detail + ")"
	}
	return detail
}
