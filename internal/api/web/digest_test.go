package web_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheBoxConfirmsOnlyTheRisksOnItsPage(t *testing.T) {
	env, r := withRack(t)
	v := signIn(t, env.Session)
	plan := v.plan(perZone+"=2", "karpenter_arch=arm64")
	requirePage(t, plan, http.StatusOK, "This needs confirmation")

	require.Equal(t, http.StatusOK, env.Do(http.MethodPatch, r.Path(""), `{"max_node_increase":0}`).Status)
	riskier := v.post(applyPath, formOf(plan, "confirm=on"))
	requirePage(t, riskier, http.StatusConflict, "riskier than the plan that you confirmed", "from 3 to 6 nodes")
	require.Empty(t, r.Applies())

	requireApplied(t, env, r, v.post(applyPath, formOf(riskier, "confirm=on")))
	requirePage(t, v.get("/applies/"+r.Applies()[0].ID), http.StatusOK, "Confirmed risks", "from 3 to 6 nodes")
}
