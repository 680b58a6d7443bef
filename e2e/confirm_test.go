package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func withDigest(digest string, params ...string) client.SetParamsRequest {
	return client.SetParamsRequest{Params: racktest.Values(params...), Confirm: true, RiskDigest: digest}
}

func (s scene) unconfirmed(request client.SetParamsRequest) *client.Error {
	s.t.Helper()
	_, err := s.env.Client.SetParamsWithResponse(s.t.Context(), s.Name(), nil, request)
	return racktest.Refusal(s.t, err, client.CodeConfirmationRequired)
}

func TestADigestIsRefusedOnlyForANewOrLargerRisk(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Build: true})
	const noBuild = "build_node_enabled=false"
	seen := s.Plan(perZone(20))
	require.Equal(t, seen.RiskDigest, s.Refused(client.CodeConfirmationRequired, perZone(20)).RiskDigest)

	require.Contains(t, s.unconfirmed(withDigest(s.Plan(perZone(2)).RiskDigest, perZone(20))).Detail, "from 3 to 60 nodes")
	require.Contains(t, s.unconfirmed(withDigest(seen.RiskDigest, perZone(21))).Detail, "from 3 to 63 nodes")
	refusal := s.unconfirmed(withDigest(seen.RiskDigest, perZone(20), noBuild))
	require.Contains(t, refusal.Detail, "the build node group")
	require.NotContains(t, refusal.Detail, "60 nodes")
	require.Subset(t, refusal.Risks, seen.Risks)
	requireUntouched(t, s.Rack)

	// One risk has gone and the other has shrunk. A digest needs no confirm.
	apply := s.env.Expect(s.Submit(client.SetParamsRequest{Params: racktest.Values(perZone(19)), RiskDigest: refusal.RiskDigest}), client.StatusSucceeded)
	require.Len(t, apply.Risks, 1)
	require.Equal(t, 57, apply.Risks[0].To)
}

func TestADigestDoesNotCoverWhatOnlyTheClusterShows(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	s := scene{env.AddRack(sandbox.Spec{Karpenter: true, Build: true}, perZone(100)), t, env}
	change := []string{perZone(99), "build_node_enabled=false"}
	refusal := s.Refused(client.CodeConfirmationRequired, change...)

	message := s.rolledBack(s.Submit(withDigest(refusal.RiskDigest, change...)), rack.FailureBlocked)
	require.Contains(t, message, "to 297 nodes")
	require.Empty(t, s.Writes())

	seen := s.Plan(change...)
	require.Equal(t, seen.RiskDigest, regexp.MustCompile(`"risk_digest": "(.*?)"`).FindStringSubmatch(message)[1])
	s.HoldJoins()
	apply := s.Submit(withDigest(seen.RiskDigest, change...))
	s.awaitEvent(apply, "desired size to 99")
	require.Equal(t, seen.Risks, env.Refresh(apply).Risks)
}

func TestADigestIsCheckedWhenItsTurnComes(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	roomy := s.Plan(perZone(21)).RiskDigest
	first, _ := raiseAndHold(t, s.Rack, 2)
	exact := s.Submit(withDigest(s.Plan(perZone(20)).RiskDigest, perZone(20)))
	covered := s.Submit(withDigest(roomy, perZone(20)))
	require.Empty(t, covered.Risks, "it changes nothing behind the same request")

	s.env.Cancel(first)
	rejected := s.env.Expect(exact, client.StatusRejected)
	require.EqualValues(t, rack.FailureUnconfirmed, rejected.Error.Code)
	require.Contains(t, rejected.Error.Message, "from 3 to 60 nodes")
	s.awaitEvent(covered, "desired size to 20")
	require.Equal(t, 60, s.env.Refresh(covered).Risks[0].To)
}

func TestEveryWriteTakesADigestAndRefusesABadOne(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	good := s.Plan(perZone(2)).RiskDigest
	for _, write := range []struct {
		method, path, fields string
		status               int
	}{
		{http.MethodPost, "/plan", `"reconcile":true,`, http.StatusOK},
		{http.MethodPatch, "/params", `"params":{"terraform_update_timeout":"1h"},`, http.StatusAccepted},
		{http.MethodPut, "/version", `"version":"3.25.8",`, http.StatusAccepted},
		{http.MethodPost, "/revert", `"revision":1,`, http.StatusAccepted},
		{http.MethodPost, "/reconcile", ``, http.StatusAccepted},
	} {
		send := func(digest string) racktest.Response {
			return s.env.Do(write.method, s.Path(write.path), fmt.Sprintf(`{%s"confirm":true,"risk_digest":%q}`, write.fields, digest))
		}
		for _, bad := range []string{"", "yes", good[:len(good)-1], "r9" + good[2:]} {
			refusal := racktest.Decode[client.Problem](send(bad), http.StatusUnprocessableEntity)
			require.Equal(t, "risk_digest", refusal.Errors[0].Param, write.path)
		}
		require.Equal(t, write.status, send(good).Status, write.path)
	}
}
