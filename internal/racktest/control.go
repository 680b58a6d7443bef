package racktest

import (
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
)

// Person makes an operator's token with the bootstrap token, so that it counts as a person of its own.
func (e *Env) Person(name string) *Session {
	e.t.Helper()
	return e.NewToken(client.CreateTokenRequest{Name: name, Role: client.RoleOperator})
}

// Update changes the rack's settings, which are JSON such as `{"policy": {"require_reason": true}}`.
func (r *Rack) Update(body string) client.Rack {
	r.session.t.Helper()
	return Decode[client.Rack](r.session.Do(http.MethodPatch, r.Path(""), body), http.StatusOK)
}

// Propose files a proposal.
func (r *Rack) Propose(request client.PlanRequest) client.Proposal {
	t := r.session.t
	t.Helper()
	filed, err := r.session.Client.CreateProposalWithResponse(t.Context(), r.Name(), nil, request)
	require.NoError(t, err)
	return *filed.JSON201
}

// TryApprove sends the proposal's own digest.
func (s *Session) TryApprove(p client.Proposal) (client.Proposal, error) {
	approved, err := s.Client.ApproveProposalWithResponse(s.t.Context(), p.ID, nil, client.ApproveRequest{Digest: p.Digest})
	if err != nil {
		return client.Proposal{}, err
	}
	return *approved.JSON200, nil
}

// Approve requires that TryApprove succeeds.
func (s *Session) Approve(p client.Proposal) client.Proposal {
	s.t.Helper()
	approved, err := s.TryApprove(p)
	require.NoError(s.t, err)
	return approved
}

// Proposal is the proposal as it stands now.
func (s *Session) Proposal(p client.Proposal) client.Proposal {
	s.t.Helper()
	return view[client.Proposal](s, "/v1/proposals/"+p.ID)
}

// Closes waits for the proposal to close, and requires that status.
func (s *Session) Closes(p client.Proposal, status client.ProposalStatus) client.Proposal {
	s.t.Helper()
	Until(s.t, "the proposal to close", func() bool {
		p = s.Proposal(p)
		return !p.Status.Open()
	})
	require.Equal(s.t, status, p.Status, p.Detail)
	return p
}

// Carried waits for the proposal to start and its apply to succeed.
func (s *Session) Carried(p client.Proposal) client.Apply {
	s.t.Helper()
	return s.Expect(client.Apply{ID: *s.Closes(p, client.ProposalStatusStarted).ApplyID}, client.StatusSucceeded)
}

// Freeze creates a freeze.
func (s *Session) Freeze(request client.CreateFreezeRequest) client.Freeze {
	s.t.Helper()
	created, err := s.Client.CreateFreezeWithResponse(s.t.Context(), nil, request)
	require.NoError(s.t, err)
	return *created.JSON201
}

// Audit lists the audit log's entries that a query such as "action=rack.update" selects, newest first.
func (s *Session) Audit(query string) []client.AuditEntry {
	s.t.Helper()
	return view[client.AuditList](s, "/v1/audit?limit=1000&"+query).Items
}
