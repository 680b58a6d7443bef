package service

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
)

// Revocation is a revoked token, with the work that it has left unfinished.
type Revocation struct {
	Token rack.Token
	Work  []UnfinishedWork
	More  bool // Work is cut short
}

// UnfinishedWork is an apply or a rollout that has not ended, or an open proposal.
type UnfinishedWork struct {
	ApplyID, ProposalID, RolloutID string // one is set
	Rack                           string // empty for a rollout
	Kind                           rack.ApplyKind
	Status                         string
	Cancelled                      bool   // someone has cancelled or withdrawn it
	Refusal                        string // why it could not be cancelled
}

// RevokeToken revokes the token with that name or id. Revoking it again is no error.
func (s *Service) RevokeToken(ctx context.Context, c Caller, nameOrID string) (rack.Token, error) {
	return s.revoke(ctx, c, nameOrID, "")
}

func (s *Service) revoke(ctx context.Context, c Caller, nameOrID, reason string) (token rack.Token, err error) {
	write := Write{Action: rack.ActionTokenRevoke, Reason: reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if token, err = s.managedToken(ctx, c, nameOrID, &write); err != nil {
		return rack.Token{}, err
	}
	defer s.secrets.flush()
	return s.store.RevokeToken(ctx, token, write.accepted(c, describeToken(token)))
}

// RevokeAndList is RevokeToken, and also lists the token's unfinished work, which it cancels if asked to.
func (s *Service) RevokeAndList(ctx context.Context, c Caller, nameOrID, reason string, cancel bool) (r Revocation, err error) {
	if r.Token, err = s.revoke(ctx, c, nameOrID, reason); err != nil {
		return r, err
	}
	// Rollouts and proposals come first, since they may start an apply meanwhile.
	if r.Work, err = s.rolloutsOf(ctx, c, r.Token.ID, reason, cancel); err != nil {
		return r, err
	}
	proposals, err := s.store.OpenProposalsBy(ctx, r.Token.ID, MaxPageSize)
	if err != nil {
		return r, err
	}
	for _, p := range proposals {
		work := UnfinishedWork{ProposalID: p.ID, Rack: p.Rack, Kind: p.Request.Kind, Status: string(p.Status)}
		if cancel {
			p, err := s.Withdraw(ctx, c, p.ID, reason)
			work.note(string(p.Status), err)
		}
		r.Work = append(r.Work, work)
	}
	applies, err := s.store.UnfinishedApplies(ctx, r.Token.ID, r.Token.Name, MaxPageSize)
	if err != nil {
		return r, err
	}
	// From the back of each queue, so that cancelling one does not start the next.
	for i := len(applies) - 1; i >= 0; i-- {
		a := applies[i]
		if !c.Racks.Match(a.Rack) { // another token of the same name made it
			continue
		}
		work := UnfinishedWork{ApplyID: a.ID, Rack: a.Rack, Kind: a.Request.Kind, Status: string(a.Status), Cancelled: a.CancelRequested}
		if cancel && !a.CancelRequested {
			a, err := s.Cancel(ctx, c, a.ID)
			work.note(string(a.Status), err)
		}
		r.Work = append(r.Work, work)
	}
	r.More = len(proposals) == MaxPageSize || len(applies) == MaxPageSize
	return r, ctx.Err()
}

func (s *Service) rolloutsOf(ctx context.Context, c Caller, tokenID, reason string, cancel bool) (list []UnfinishedWork, err error) {
	open, err := s.store.OpenRollouts(ctx)
	for _, r := range open {
		if r.Author.ID != tokenID && r.Approver.ID != tokenID || !c.reachesAll(r) {
			continue
		}
		work := UnfinishedWork{RolloutID: r.ID, Kind: r.Kind, Status: string(r.Status)}
		if cancel {
			r, err := s.CancelRollout(ctx, c, r.ID, reason)
			work.note(string(r.Status), err)
		}
		list = append(list, work)
	}
	return list, err
}

// note records how an attempt to cancel the work went.
func (w *UnfinishedWork) note(status string, err error) {
	switch refusal := refusalIn(err); {
	case err == nil:
		w.Status, w.Cancelled = status, true
	case refusal != nil:
		w.Refusal = refusal.Detail
	default:
		w.Refusal = "rackd failed to cancel it: try again"
	}
}
