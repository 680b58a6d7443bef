package racktest

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/sandbox"
)

// AddFleet registers racks of one zone with Karpenter, named ENV-1 and so on, with the label env=ENV.
func (e *Env) AddFleet(env string, n int) (racks []*Rack) {
	e.t.Helper()
	for i := range n {
		r := e.AddRack(sandbox.Spec{Name: fmt.Sprint(env, "-", i+1), Karpenter: true, Zones: 1})
		r.Update(`{"labels": {"env": "` + env + `"}}`)
		racks = append(racks, r)
	}
	return racks
}

// RollOut creates a rollout.
func (s *Session) RollOut(request client.RolloutRequest) client.Rollout {
	s.t.Helper()
	created, err := s.Client.CreateRolloutWithResponse(s.t.Context(), nil, request)
	require.NoError(s.t, err)
	return *created.JSON201
}

// Control sends a rollout one of its controls, such as "pause".
func (s *Session) Control(r client.Rollout, verb, body string) Response {
	s.t.Helper()
	return s.Do(http.MethodPost, "/v1/rollouts/"+r.ID+"/"+verb, body)
}

// Rollout is the rollout as it stands now.
func (s *Session) Rollout(r client.Rollout) client.Rollout {
	s.t.Helper()
	return view[client.Rollout](s, "/v1/rollouts/"+r.ID)
}

// Reaches waits until the rollout's status and those of its racks read as want, such as "paused: succeeded failed waiting".
func (s *Session) Reaches(r client.Rollout, want string) client.Rollout {
	s.t.Helper()
	var seen string
	defer func() {
		if seen != want {
			s.t.Logf("the rollout was last seen as %q: %+v", seen, r)
		}
	}()
	Until(s.t, "the rollout to be "+want, func() bool {
		r = s.Rollout(r)
		words := []string{string(r.Status) + ":"}
		for _, m := range r.Racks {
			words = append(words, string(m.Status))
		}
		seen = strings.Join(words, " ")
		return seen == want
	})
	return r
}

// Feed lists the fleet's events, oldest first.
func (s *Session) Feed() []client.FleetEvent {
	s.t.Helper()
	return view[client.FleetEventList](s, "/v1/events?limit=1000").Items
}
