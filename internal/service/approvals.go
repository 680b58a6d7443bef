package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// MayApprove refuses a caller who is not a second person beside the author.
func (c Caller) MayApprove(author rack.Signer) error {
	if err := cmp.Or(c.Require(rack.Operator), c.requirePerson("approve")); err != nil {
		return err
	}
	switch {
	case !c.Person.MayApprove():
		return rack.Errorf(rack.CodeForbidden, "%s stands for a CI job, which the author could have started, so it cannot approve a change", describe(c.Principal))
	case c.ID == author.ID:
		return rack.Errorf(rack.CodeForbidden, "%s is the author of this change: a second person has to approve it", describe(c.Principal))
	case c.Person == author.Person:
		return rack.Errorf(rack.CodeForbidden, "%s counts as the same person as the author, %s, since a token counts as whoever made or last rotated it: "+
			"a second person has to approve it", describe(c.Principal), author.Name)
	case c.signer().SharesName(author):
		return rack.Errorf(rack.CodeForbidden, "%s goes by the same name as the author, %s: a second person has to approve it", c.signer(), author)
	}
	return nil
}

// mayWithdraw refuses a caller who is neither the proposal's author nor an admin.
func (c Caller) mayWithdraw(p rack.Proposal) error {
	if err := c.Require(rack.Operator); err != nil || c.Can(rack.Admin) || c.ID == p.Author.ID || c.Person == p.Author.Person {
		return err
	}
	return rack.Errorf(rack.CodeForbidden, "only its author, %s, or an admin can withdraw this proposal: reject it instead", p.Author.Name)
}

// Approve plans the proposal again and, if it still holds, approves it. It starts at once if nothing else stands in
// its way. Approving it again is no error.
func (s *Service) Approve(ctx context.Context, c Caller, id, digest, reason string) (p rack.Proposal, err error) {
	c.changing = true
	write := Write{Action: rack.ActionProposalApprove, Target: id, Reason: reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if p, err = s.Proposal(ctx, c, id); err != nil {
		return rack.Proposal{}, err
	}
	write.Rack = p.Rack
	if err := cmp.Or(c.MayApprove(p.Author), checkReason(reason), checkDigest("proposal", p.Digest, digest)); err != nil {
		return rack.Proposal{}, err
	}
	if p.Status != rack.ProposalPending {
		return p, checkApprovedBy(c, p)
	}
	r, err := s.storedRack(ctx, c, p.Rack)
	if err != nil {
		return rack.Proposal{}, err
	}
	seen := s.lookLive(ctx, c, p.Request, p.Effects, r)
	if seen.failure != nil {
		return rack.Proposal{}, seen.failure
	}
	if seen.stale == "" && len(seen.effects.Blockers) > 0 {
		return rack.Proposal{}, blocked(seen.on, seen.effects.Blockers)
	}
	undecided := seen.stale != "" && seen.on.LiveApply != "" // that apply may yet be rolled back
	p, err = s.decide(ctx, p, func(tx *store.RackTx, p *rack.Proposal) {
		switch {
		case p.Status != rack.ProposalPending, undecided:
		case seen.stale != "":
			p.Status, p.Detail = rack.ProposalStale, seen.stale
		default:
			p.Status, p.Approver, p.Detail = rack.ProposalApproved, c.signer(), ""
			tx.Audit(write.accepted(c, fmt.Sprintf("%s, by %s", describeProposal(*p), p.Author)))
		}
	})
	if err == nil && undecided && p.Status == rack.ProposalPending {
		err = rack.Errorf(rack.CodeConflict, "proposal %s goes stale if the applies in progress succeed (%s): look again once they have ended", p.ID, seen.stale)
	}
	if err = cmp.Or(err, checkApprovedBy(c, p)); err != nil {
		return rack.Proposal{}, err
	}
	return s.startIfDue(ctx, c, p, seen), nil
}

func checkDigest(of, want, sent string) error {
	var wrong problems
	switch fold(sent) {
	case want:
	case "":
		wrong.add("digest", "is required: read the %s, and send its digest", of)
	default:
		return rack.Errorf(rack.CodeConflict, "the digest is not that of this %s, so you may have read another change: read it again", of)
	}
	return wrong.err()
}

// checkApprovedBy refuses a proposal that does not stand approved by the caller.
func checkApprovedBy(c Caller, p rack.Proposal) error {
	if p.Approver.ID == c.ID && (p.Status == rack.ProposalApproved || p.Status == rack.ProposalStarted) {
		return nil
	}
	return notPending(p)
}

func notPending(p rack.Proposal) error {
	switch p.Status {
	case rack.ProposalApproved:
		return rack.Errorf(rack.CodeConflict, "proposal %s needs no further approval", p.ID)
	case rack.ProposalStarted:
		return rack.Errorf(rack.CodeConflict, "proposal %s has already started, as apply %s", p.ID, p.ApplyID)
	default:
		return rack.Errorf(rack.CodeConflict, "proposal %s is %s: %s", p.ID, p.Status, p.Detail)
	}
}

// Reject closes an open proposal. Any operator of its rack may, even once it is approved.
func (s *Service) Reject(ctx context.Context, c Caller, id, reason string) (rack.Proposal, error) {
	write := Write{Action: rack.ActionProposalReject, Target: id, Reason: reason}
	return s.closeProposal(ctx, c, write, rack.ProposalRejected, func(rack.Proposal) error { return c.Require(rack.Operator) })
}

// Withdraw closes an open proposal for its author.
func (s *Service) Withdraw(ctx context.Context, c Caller, id, reason string) (rack.Proposal, error) {
	return s.closeProposal(ctx, c, Write{Action: rack.ActionProposalWithdraw, Target: id, Reason: reason}, rack.ProposalWithdrawn, c.mayWithdraw)
}

// closeProposal is no error for a proposal that has that status already.
func (s *Service) closeProposal(ctx context.Context, c Caller, write Write, as rack.ProposalStatus, permitted func(rack.Proposal) error) (p rack.Proposal, err error) {
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if p, err = s.Proposal(ctx, c, write.Target); err != nil {
		return rack.Proposal{}, err
	}
	write.Rack = p.Rack
	if err := cmp.Or(permitted(p), checkReason(write.Reason)); err != nil {
		return rack.Proposal{}, err
	}
	p, err = s.decide(ctx, p, func(tx *store.RackTx, p *rack.Proposal) {
		tx.Audit(write.accepted(c, "the proposal was "+string(p.Status)))
		p.Status, p.Detail = as, signed(string(as), c, write.Reason)
	})
	if err == nil && p.Status != as {
		err = notPending(p)
	}
	return p, err
}

// decide lets someone change a proposal under its rack's lock, unless it is closed or has just expired.
// It returns the proposal as it then stands.
func (s *Service) decide(ctx context.Context, p rack.Proposal, change func(*store.RackTx, *rack.Proposal)) (rack.Proposal, error) {
	return s.withOpenProposal(ctx, p, func(tx *store.RackTx, p *rack.Proposal) (time.Time, error) {
		change(tx, p)
		return tx.Now, nil
	})
}

// warnOfNoApprover warns if nobody but the author could approve a change of the rack. With no author, it
// warns unless there are two people.
func (s *Service) warnOfNoApprover(ctx context.Context, r rack.Rack, author rack.Person) ([]rack.Finding, error) {
	if s.signIn.AdmitsOperators(r.Name) {
		return nil, nil // rackd cannot count whom a provider knows
	}
	tokens, err := s.store.OperatorTokens(ctx)
	people := map[rack.Person]bool{}
	for _, token := range tokens {
		if token.Racks.Match(r.Name) && token.Person.MayApprove() && token.Person != author {
			people[token.Person] = true
		}
	}
	if err != nil || len(people) > 1 || len(people) == 1 && author != "" {
		return nil, err
	}
	return []rack.Finding{{
		Code:    "nobody_can_approve",
		Message: fmt.Sprintf("rack %s needs a second person for each change, and there is none: a token counts as whoever made or last rotated it", r.Name),
		Remedy:  "let people sign in, or make each person's token with the bootstrap token or with rackd token create",
	}}, nil
}
