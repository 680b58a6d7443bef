package racktest

import (
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
)

func view[T any](s *Session, path string) T {
	s.t.Helper()
	return Decode[T](s.Get(path), http.StatusOK)
}

// Refresh is the apply as it stands now.
func (s *Session) Refresh(apply client.Apply) client.Apply {
	s.t.Helper()
	return view[client.Apply](s, "/v1/applies/"+apply.ID)
}

// Wait returns the apply once it has ended.
func (s *Session) Wait(apply client.Apply) client.Apply {
	s.t.Helper()
	for giveUp := time.Now().Add(Patience); time.Now().Before(giveUp); {
		if apply = view[client.Apply](s, "/v1/applies/"+apply.ID+"?wait=10s"); apply.Status.Ended() {
			return apply
		}
	}
	s.t.Fatalf("the apply is still %s, with steps %+v\n%s", apply.Status, apply.Steps, s.Story(apply))
	return apply
}

// Expect is Wait, and requires that the apply ended in that status.
func (s *Session) Expect(apply client.Apply, status client.Status) client.Apply {
	s.t.Helper()
	if apply = s.Wait(apply); apply.Status != status {
		s.t.Fatalf("the apply ended %s, not %s: %+v\n%s", apply.Status, status, apply.Error, s.Story(apply))
	}
	return apply
}

// Cancel asks for the apply to be cancelled, and requires that the request is accepted.
func (s *Session) Cancel(apply client.Apply) {
	s.t.Helper()
	_, err := s.Client.CancelApplyWithResponse(s.t.Context(), apply.ID, nil)
	require.NoError(s.t, err)
}

// Events are the apply's events so far. Their numbers are required to count from 1 without a gap.
func (s *Session) Events(apply client.Apply) []client.Event {
	s.t.Helper()
	events := view[client.EventList](s, "/v1/applies/"+apply.ID+"/events?limit=1000").Items
	for i, event := range events {
		require.EqualValues(s.t, i+1, event.Seq)
	}
	return events
}

// Notices are the messages of the apply's NOTICE events so far.
func (s *Session) Notices(apply client.Apply) []string {
	s.t.Helper()
	var notices []string
	for _, event := range s.Events(apply) {
		if event.Level == client.LevelNotice {
			notices = append(notices, event.Message)
		}
	}
	return notices
}

// Story is the apply's events as a client prints them, one "LEVEL: message" a line.
func (s *Session) Story(apply client.Apply) string {
	s.t.Helper()
	var story strings.Builder
	for _, event := range s.Events(apply) {
		story.WriteString(string(event.Level) + ": " + event.Message + "\n")
	}
	return story.String()
}

// Codes are the codes of warnings, blockers or advice.
func Codes(findings []client.Finding) []string {
	var codes []string
	for _, finding := range findings {
		codes = append(codes, finding.Code)
	}
	return codes
}
