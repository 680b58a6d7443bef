package display

import (
	"cmp"

	"github.com/rackd/rackd/client"
)

// Waiting says what an open proposal waits for.
func Waiting(p client.Proposal) string {
	text := cmp.Or(p.Detail, "it is "+string(p.Status))
	if p.NotBefore != nil {
		text += ", and starts no earlier than " + p.NotBefore.Local().Format("2006-01-02 15:04:05 MST")
	}
	return text
}

// Proposal draws all that an approver agrees to.
func (p *Printer) Proposal(proposal client.Proposal) {
	rows := [][]string{
		{"Proposal", proposal.ID}, {"Kind", string(proposal.Kind)}, {"Status", string(proposal.Status)}, {"", proposal.Detail},
		{"Author", Actor(proposal.Author, proposal.OnBehalfOf) + ", at " + Local(proposal.CreatedAt)}, {"Reason", cmp.Or(proposal.Reason, "none given")},
	}
	if proposal.Detail == "" {
		rows = append(rows[:3], rows[4:]...)
	}
	if proposal.Approver != nil {
		rows = append(rows, []string{"Approver", *proposal.Approver})
	}
	if proposal.NotBefore != nil {
		rows = append(rows, []string{"Not before", Local(*proposal.NotBefore)})
	}
	rows = append(rows, []string{"Not after", Local(proposal.NotAfter)})
	if proposal.OverrideFreeze {
		rows = append(rows, []string{"Freezes", "it overrides all that existed when it was filed"})
	}
	if proposal.ApplyID != nil {
		rows = append(rows, []string{"Apply", *proposal.ApplyID})
	}
	p.Table(nil, append(rows, []string{"Digest", proposal.Digest}))
	p.Blank()
	proposal.Plan.NeedsApproval = false // its status has said so
	p.Plan(proposal.Rack, proposal.Plan)
}
