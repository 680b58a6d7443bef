package api_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
)

func TestUnsetRemovesTheValueAndARevertBringsItBack(t *testing.T) {
	env, r := withRack(t)
	r.Change(perZone + "=2")
	revision := r.Info().Revision
	removal := []client.Change{{Param: perZone, Old: new("2")}}

	body := `{"unset": [" KARPENTER_system_node_min_count_per_az "]}`
	require.Equal(t, removal, racktest.Decode[client.Plan](env.Do(http.MethodPost, r.Path("/plan"), body), http.StatusOK).Changes)
	apply := env.Expect(racktest.Decode[client.Apply](env.Do(http.MethodPatch, r.Path("/params"), body), http.StatusAccepted), client.StatusSucceeded)
	require.Equal(t, removal, apply.Changes)
	require.NotContains(t, r.Params(), perZone)
	row := r.History()[0]
	require.Equal(t, removal[0], client.Change{Param: row.Param, Old: row.Old, New: row.New})
	for _, sizes := range r.Sizes() {
		require.Equal(t, []int{1, 2}, []int{sizes.Min, sizes.Desired}, "without a trim, no node goes")
	}

	reverted, err := env.Client.RevertRackWithResponse(t.Context(), r.Name(), nil, client.RevertRequest{Revision: revision})
	require.NoError(t, err)
	env.Expect(*reverted.JSON202, client.StatusSucceeded)
	require.Equal(t, "2", r.Params()[perZone])
}

func TestUnsetOfWhatIsNotStoredBringsTheDefaultIntoForce(t *testing.T) {
	env, r := withRack(t)
	require.NoError(t, r.Edit(r.Groups()[0].Name, rack.GroupUpdate{Min: new(2), Desired: new(2)}))
	revision := r.Info().Revision

	apply := env.Expect(r.Submit(client.SetParamsRequest{Unset: []string{perZone}}), client.StatusSucceeded)
	require.Empty(t, apply.Changes)
	require.Equal(t, revision, r.Info().Revision)
	require.Equal(t, 1, r.Sizes()[0].Min)
}

func TestUnsetHasTheRisksOfTheSameChangeByValue(t *testing.T) {
	env, r := withRack(t)
	r.Change("build_node_enabled=true")
	byValue := r.Plan("build_node_enabled=false")
	require.NotEmpty(t, byValue.Risks)
	problem := refused(t, env.Do(http.MethodPatch, r.Path("/params"), `{"unset": ["build_node_enabled"]}`),
		http.StatusConflict, client.CodeConfirmationRequired, "needs confirmation")
	require.Equal(t, byValue.RiskDigest, problem.RiskDigest)
}

func TestABadUnsetIsRefusedByThePlanAndTheChangeAlike(t *testing.T) {
	env, r := withRack(t, noWorker())
	for body, text := range map[string]string{
		`{"unset": []}`:                                         "must name at least one parameter",
		`{"unset": [" "]}`:                                      "unset has an empty name",
		`{"unset": ["node_dsk"]}`:                               "did you mean 'node_disk'",
		`{"unset": ["high_availability"]}`:                      "cannot be unset: it is fixed",
		`{"unset": ["karpenter_auth_mode"]}`:                    "cannot be unset: it only changes one way",
		`{"unset": ["node_disk"], "params": {"Node_Disk": 50}}`: "both set and unset",
		`{"params": {"node_disk": ""}}`:                         "param 'node_disk' requires an explicit value (omit to keep current)",
	} {
		refused(t, env.Do(http.MethodPost, r.Path("/plan"), body), http.StatusUnprocessableEntity, client.CodeInvalid, text)
		refused(t, env.Do(http.MethodPatch, r.Path("/params"), body), http.StatusUnprocessableEntity, client.CodeInvalid, text)
	}
	require.Empty(t, r.Applies())
}
