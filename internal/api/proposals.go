package api

import (
	"context"
	"strings"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) CreateProposal(ctx context.Context, req wire.CreateProposalRequestObject) (wire.CreateProposalResponseObject, error) {
	request, err := plannedRequest(req.Body)
	if err != nil {
		return nil, s.unreadable(ctx, req.Rack, rack.Operator, err)
	}
	change := service.Change{Request: request, Reason: req.Body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey}
	p, err := s.service.Propose(ctx, callerOf(ctx), req.Rack, change, windowOf(req.Body))
	if err != nil {
		return nil, err
	}
	exchange.Note(ctx, "proposal_id", p.ID)
	return wire.CreateProposal201JSONResponse{Body: proposalOf(p), Headers: wire.CreateProposal201ResponseHeaders{Location: "/v1/proposals/" + p.ID}}, nil
}

func (s *server) ListProposals(ctx context.Context, req wire.ListProposalsRequestObject) (wire.ListProposalsResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	filter := rack.ProposalFilter{Rack: req.Params.Rack, Open: strings.EqualFold(strings.TrimSpace(req.Params.Status), "open")}
	if !filter.Open {
		filter.Status = rack.ProposalStatus(req.Params.Status)
	}
	page, err := s.service.Proposals(ctx, callerOf(ctx), filter, paging)
	return wire.ListProposals200JSONResponse{Items: each(page.Items, proposalOf), NextCursor: page.NextCursor}, err
}

func (s *server) GetProposal(ctx context.Context, req wire.GetProposalRequestObject) (wire.GetProposalResponseObject, error) {
	p, err := s.service.Proposal(ctx, callerOf(ctx), req.ID)
	return wire.GetProposal200JSONResponse(proposalOf(p)), err
}

func (s *server) ApproveProposal(ctx context.Context, req wire.ApproveProposalRequestObject) (wire.ApproveProposalResponseObject, error) {
	p, err := s.service.Approve(ctx, callerOf(ctx), req.ID, req.Body.Digest, req.Body.Reason)
	return wire.ApproveProposal200JSONResponse(proposalOf(p)), err
}

func (s *server) RejectProposal(ctx context.Context, req wire.RejectProposalRequestObject) (wire.RejectProposalResponseObject, error) {
	p, err := s.service.Reject(ctx, callerOf(ctx), req.ID, req.Body.Reason)
	return wire.RejectProposal200JSONResponse(proposalOf(p)), err
}

func (s *server) WithdrawProposal(ctx context.Context, req wire.WithdrawProposalRequestObject) (wire.WithdrawProposalResponseObject, error) {
	p, err := s.service.Withdraw(ctx, callerOf(ctx), req.ID, req.Body.Reason)
	return wire.WithdrawProposal200JSONResponse(proposalOf(p)), err
}

func proposalOf(p rack.Proposal) wire.Proposal {
	shown := wire.Proposal{
		ID: p.ID, Rack: p.Rack, Kind: wire.ApplyKind(p.Request.Kind), Status: wire.ProposalStatus(p.Status), Detail: p.Detail,
		Digest: p.Digest, Plan: planOf(p.Effects), Reason: p.Reason, OverrideFreeze: p.Request.OverrideFreeze,
		Author: p.Author.Name, AuthorID: p.Author.ID, OnBehalfOf: p.Author.OnBehalfOf,
		Approver: textOrNull(p.Approver.String()), ApproverID: textOrNull(p.Approver.ID), ApplyID: textOrNull(p.ApplyID),
		NotBefore: timeOrNull(p.NotBefore), NotAfter: p.NotAfter.UTC(), CreatedAt: p.CreatedAt.UTC(), ClosedAt: timeOrNull(p.ClosedAt),
	}
	shown.Plan.NeedsApproval = p.Status == rack.ProposalPending
	return shown
}
