package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// maxOpenProposals is how many proposals may wait on one rack.
const maxOpenProposals = 100

// Propose files a change that waits for a second person, if the rack's policy asks for one, and for its window.
// It plans the change first, and refuses one that has blockers. A replay returns the first proposal as it is now.
func (s *Service) Propose(ctx context.Context, c Caller, name string, ch Change, window Window) (p rack.Proposal, err error) {
	c.changing = true
	write := Write{Action: rack.ActionProposalCreate, Rack: name, Reason: ch.Reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := cmp.Or(ch.permitted(c, name), c.requirePerson("propose"), ch.validate()); err != nil {
		return p, err
	}
	ch = ch.normalized()
	key, err := keyOf(c, ch.IdempotencyKey, struct {
		Rack, Reason, OnBehalfOf string
		Request                  rack.Request
		Window                   Window
	}{name, ch.Reason, c.OnBehalfOf, ch.Request, window})
	if err != nil {
		return p, err
	}
	if first, replayed, err := s.store.ReplayProposal(ctx, key); replayed || err != nil {
		return first, err
	}
	draft, seen, err := s.draftProposal(ctx, c, name, ch, window)
	if err != nil {
		return p, err
	}
	err = s.store.WithRack(ctx, name, func(tx *store.RackTx) error {
		first, replayed, err := tx.ReplayProposal(ctx, key)
		if p = first; replayed || err != nil {
			return err
		}
		if err := checkProposable(ctx, tx, draft, ch); err != nil {
			return err
		}
		if draft.Status = rack.ProposalApproved; tx.Rack.Policy.RequireApproval {
			draft.Status = rack.ProposalPending
		}
		p = tx.AddProposal(draft)
		tx.Remember(key, p.ID)
		write.Target = p.ID
		tx.Audit(write.accepted(c, describeProposal(p)))
		return nil
	})
	if err != nil {
		return rack.Proposal{}, err
	}
	return s.startIfDue(ctx, c, p, seen), nil
}

// draftProposal plans a change, and makes a proposal of it that lacks only its status.
func (s *Service) draftProposal(ctx context.Context, c Caller, name string, ch Change, window Window) (p rack.Proposal, seen look, err error) {
	p = rack.Proposal{ID: uuid.Must(uuid.NewV7()).String(), Reason: strings.TrimSpace(ch.Reason), Author: c.signer()}
	r, err := s.storedRack(ctx, c, name)
	if err == nil {
		p.NotBefore, p.NotAfter, err = window.parse(time.Now())
	}
	if err = cmp.Or(err, checkExplained(r, ch.Request, ch.Reason)); err != nil {
		return p, seen, err
	}
	preview, req, r, err := s.preview(ctx, c, r, ch, p.NotBefore)
	if err == nil && len(preview.Blockers) > 0 {
		err = blocked(r, preview.Blockers)
	}
	if err != nil {
		return p, seen, err
	}
	p.RackID = r.ID
	p.Request, p.Effects = agreeTo(req, preview.Effects)
	p.Digest, err = digestOf(p)
	return p, look{on: r, request: p.Request, effects: &preview.Effects, planned: true}, err
}

// agreeTo makes a request confirm the risks of its plan, and that plan fit to store.
func agreeTo(req rack.Request, effects rack.Effects) (rack.Request, rack.Effects) {
	req.Confirm, req.RiskDigest = true, rack.DigestOf(effects.Risks)
	effects.Steps = maskEach(effects.Steps, func(step rack.Step) rack.Step {
		step.Spec = nil // its apply plans again
		return step
	})
	return req, effects
}

// shortSum is the digest that an approver sends.
func shortSum[Agreed any](agreed Agreed) (string, error) {
	text, err := json.Marshal(agreed)
	return fmt.Sprintf("%.16x", sha256.Sum256(text)), err
}

// digestOf covers the rack, the values before and after, the risks, the window and the reason. It leaves out
// the figures that move while a cluster runs.
func digestOf(p rack.Proposal) (string, error) {
	return shortSum(struct {
		RackID              int64
		Request             rack.Request
		Changes             []rack.Change
		Reason              string
		NotBefore, NotAfter time.Time
	}{p.RackID, p.Request, p.Effects.Changes, p.Reason, p.NotBefore, p.NotAfter})
}

// checkProposable holds a draft against the locked rack. Where nobody will approve it, its author has to confirm its risks.
func checkProposable(ctx context.Context, tx *store.RackTx, draft rack.Proposal, ch Change) error {
	if tx.Rack.ID != draft.RackID {
		return changedMeanwhile(tx.Rack.Name)
	}
	if err := cmp.Or(checkMatch(ch.IfMatch, tx.Rack), checkExplained(tx.Rack, ch.Request, ch.Reason)); err != nil {
		return err
	}
	if !tx.Rack.Policy.RequireApproval || ch.RiskDigest != "" {
		if err := checkConfirmed(ch.Request, draft.Effects.Risks); err != nil {
			return err
		}
	}
	open, err := tx.CountOpenProposals(ctx)
	if err == nil && open >= maxOpenProposals {
		err = rack.Errorf(rack.CodeConflict, "rack %q has %d open proposals, which is the limit: withdraw or reject some first", tx.Rack.Name, open)
	}
	return err
}

func describeProposal(p rack.Proposal) string {
	detail := fmt.Sprintf("%s, digest %s", p.Request.Kind, p.Digest)
	if !p.NotBefore.IsZero() {
		detail += ", not before " + p.NotBefore.Format(time.RFC3339)
	}
	return detail
}

// requirePerson refuses bootstrap and local, which anyone with access to the server can be.
func (c Caller) requirePerson(to string) error {
	if c.Person != "" {
		return nil
	}
	return rack.Errorf(rack.CodeForbidden,
		"%s stands for no person, so it cannot %s a change: sign in, or use a token of your own from rackctl tokens create", describe(c.Principal), to)
}

// Proposal reads a proposal, even one whose rack has been deleted.
func (s *Service) Proposal(ctx context.Context, c Caller, id string) (rack.Proposal, error) {
	if err := c.Require(rack.Viewer); err != nil {
		return rack.Proposal{}, err
	}
	if !formats.IsText(id) {
		return rack.Proposal{}, store.NoProposal(id)
	}
	p, err := s.store.Proposal(ctx, id)
	if err == nil && !c.Racks.Match(p.Rack) {
		return rack.Proposal{}, store.NoProposal(id)
	}
	return masked(c, p, maskProposal), err
}

// Proposals lists the proposals within the caller's scope, newest first.
func (s *Service) Proposals(ctx context.Context, c Caller, f rack.ProposalFilter, paging Paging) (Page[rack.Proposal], error) {
	if err := cmp.Or(c.Require(rack.Viewer), cleanFilter("rack", &f.Rack), cleanChoice("status", &f.Status, rack.ProposalStatuses)); err != nil {
		return Page[rack.Proposal]{}, err
	}
	f.Rack = fold(f.Rack)
	return listing[rack.Proposal]{
		name: "proposals",
		read: func(after cursor, limit int) (store.Page[rack.Proposal], error) {
			return s.store.ProposalPage(ctx, f, c.Racks, after.Key, limit)
		},
		mark: func(p rack.Proposal) cursor { return cursor{Key: p.ID} },
		mask: maskProposal,
	}.page(ctx, s, c, paging)
}
