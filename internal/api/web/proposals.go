package web

import (
	"path"
	"slices"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
)

// decisions are the last parts of the addresses that a proposal's forms are sent to.
var decisions = map[string]rack.Action{
	"approve": rack.ActionProposalApprove, "reject": rack.ActionProposalReject, "withdraw": rack.ActionProposalWithdraw,
}

func (v *visit) decision() string { return path.Base(v.URL.Path) }

type proposalsView struct {
	Proposals []rack.Proposal
	All       bool // the closed ones too
	Pager     pager
}

func (c *console) proposals(v *visit) error {
	view := proposalsView{All: v.fields.Has("all")}
	proposals, err := c.service.Proposals(v.Context(), v.caller, rack.ProposalFilter{Open: !view.All}, v.paging())
	if err != nil {
		return err
	}
	view.Proposals, view.Pager = proposals.Items, v.pager(proposals.NextCursor)
	f := frame{Title: "Proposals"}
	if slices.ContainsFunc(view.Proposals, func(p rack.Proposal) bool { return p.Status.Open() }) {
		f.Poll = pollList
	}
	return render(v, "proposals", f, view)
}

type proposalView struct {
	rack.Proposal
	Warnings      []finding
	CannotApprove string // why the visitor cannot
	Comment       string // as typed with a decision that was refused
	Refusal       string
}

func (c *console) proposal(v *visit) error { return c.showProposal(v, nil) }

func (c *console) decide(v *visit) (err error) {
	var p rack.Proposal
	switch comment := typed(v.fields.Get("reason")); decisions[v.decision()] {
	case rack.ActionProposalApprove:
		p, err = c.service.Approve(v.Context(), v.caller, v.id(), v.fields.Get("digest"), comment)
	case rack.ActionProposalReject:
		p, err = c.service.Reject(v.Context(), v.caller, v.id(), comment)
	default:
		p, err = c.service.Withdraw(v.Context(), v.caller, v.id(), comment)
	}
	if err != nil {
		return c.showProposal(v, err)
	}
	return v.redirect(addressOf(p))
}

// addressOf is that of the proposal or, once it has started, of its apply.
func addressOf(p rack.Proposal) string {
	if p.ApplyID != "" {
		return "/applies/" + p.ApplyID
	}
	return "/proposals/" + p.ID
}

func (c *console) showProposal(v *visit, refused error) error {
	p, err := c.service.Proposal(v.Context(), v.caller, v.id())
	if err != nil {
		return err
	}
	f := frame{Title: label(p.Status) + ": proposal for " + p.Rack}
	view := proposalView{Proposal: p, Warnings: findingsOf(p.Effects.Warnings, nil)}
	if err := v.caller.MayApprove(p.Author); err != nil {
		view.CannotApprove = err.Error()
	}
	if refused != nil {
		var refusal *rack.Error
		refusal, f.status = exchange.Refusal(v.w, v.Request, refused)
		view.Refusal, view.Comment = refusal.Detail, v.fields.Get("reason")
	} else if p.Status.Open() {
		f.Poll = pollList
	}
	return render(v, "proposal", f, view)
}
