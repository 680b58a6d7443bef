package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func register(t *testing.T, env *racktest.Env, request client.RegisterRequest) (client.Rack, error) {
	request.Region = "us-east-2"
	resp, err := env.Client.RegisterRackWithResponse(t.Context(), nil, request)
	if err != nil {
		return client.Rack{}, err
	}
	return *resp.JSON201, nil
}

func (s scene) startImport(headers ...string) racktest.Response {
	return s.env.Do(http.MethodPost, s.Path("/import"), `{"reason": "catch up"}`, headers...)
}

func (s scene) importValues(headers ...string) client.Apply {
	s.t.Helper()
	return s.env.Expect(racktest.Decode[client.Apply](s.startImport(headers...), http.StatusAccepted), client.StatusSucceeded)
}

func (s scene) unmanaged(query string) []string {
	return racktest.Decode[client.RackParams](s.env.Get(s.Path("/params"+query)), http.StatusOK).Unmanaged
}

func (s scene) audited(action rack.Action) []client.AuditEntry {
	return racktest.Decode[client.AuditList](s.env.Get("/v1/audit?outcome=accepted&action="+string(action)), http.StatusOK).Items
}

func (s scene) advice() []string {
	return racktest.Codes(racktest.Decode[client.FindingList](s.env.Get(s.Path("/advice")), http.StatusOK).Items)
}

func TestTheWayInOnAnyEKSCluster(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	cluster := env.AddCluster(sandbox.Spec{Name: "apps", Plain: true})
	subnets, role := cluster.Subnets(), cluster.NodeRoleARN()

	for _, test := range []struct {
		request client.RegisterRequest
		want    []string // how each problem begins
	}{
		{client.RegisterRequest{}, []string{"subnets is required", "node_role_arn is required"}},
		{client.RegisterRequest{Subnets: subnets}, []string{"node_role_arn is required"}},
		{client.RegisterRequest{Subnets: subnets[:2], NodeRoleARN: role}, []string{"subnets must be in three zones"}},
		{client.RegisterRequest{Subnets: []string{subnets[0], "subnet-0123"}, NodeRoleARN: role}, []string{"subnets must exist in us-east-2"}},
		{client.RegisterRequest{Subnets: subnets, NodeRoleARN: "arn:aws:iam::999999999999:role/nodes"}, []string{"node_role_arn must be a role of the cluster's own account"}},
		{client.RegisterRequest{Subnets: subnets, NodeRoleARN: role, Owner: client.OwnerConvox}, []string{"owner is convox"}},
		{
			client.RegisterRequest{Subnets: []string{"a b"}, NodeRoleARN: "nodes", Owner: "me", MaxNodeIncrease: new(1_000_000)},
			[]string{"owner must be rackd or convox", "max_node_increase must be", "subnets must be a list", "node_role_arn must be"},
		},
	} {
		test.request.Name = "apps"
		_, err := register(t, env, test.request)
		problems := racktest.Refusal(t, err, client.CodeInvalid).Errors
		require.Len(t, problems, len(test.want), err)
		for i, problem := range problems {
			require.True(t, strings.HasPrefix(problem.Message, test.want[i]), problem.Message)
			require.Equal(t, strings.Fields(test.want[i])[0], problem.Param)
		}
	}

	added, err := register(t, env, client.RegisterRequest{
		Name: "apps", Subnets: subnets[:1], NodeRoleARN: role, MaxNodeIncrease: new(5), Params: racktest.Values("high_availability=false"),
	})
	require.NoError(t, err)
	require.Equal(t, []any{client.OwnerRackd, "3.25.7", 5}, []any{added.Owner, added.Version, added.MaxNodeIncrease})
	require.Equal(t, []string{"reconcile_next"}, racktest.Codes(added.Warnings))
	require.Empty(t, cluster.Writes())

	s := scene{env.RackOf(cluster), t, env}
	update := func(body string) racktest.Response { return env.Do(http.MethodPatch, s.Path(""), body) }
	require.Contains(t, racktest.Decode[client.Problem](update(`{"subnets": []}`), http.StatusUnprocessableEntity).Detail, "subnets is required")
	moved := racktest.Decode[client.Rack](update(fmt.Sprintf(`{"subnets": [%q]}`, subnets[1])), http.StatusOK)
	require.Equal(t, subnets[1:2], moved.Subnets)
	require.Equal(t, fmt.Sprintf("subnets [%s] to [%s]", subnets[0], subnets[1]), s.audited(rack.ActionRackUpdate)[0].Detail)

	env.Expect(s.Reconcile(), client.StatusSucceeded)
	system := slices.DeleteFunc(s.NodeGroups(), func(g client.NodeGroup) bool { return g.Kind == client.GroupRoleOther })
	require.Len(t, system, 1)
	require.Equal(t, []any{"us-east-2b", subnets[1:2], role, 1}, []any{system[0].Zone, system[0].Subnets, system[0].NodeRoleARN, system[0].Ready})
	require.Empty(t, s.importValues().Changes)
	s.requireSound()

	// Registered again, it has system groups and no Convox to give a version.
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, s.Path(""), "").Status)
	_, err = register(t, env, client.RegisterRequest{Name: "apps"})
	require.Contains(t, racktest.Refusal(t, err, client.CodeInvalid).Detail, "version is required")
}

func TestTheWayInBesideConvox(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	cluster := env.AddCluster(sandbox.Spec{Name: "prod", Convox: "3.24.9", Values: rack.Values{"node_capacity_type": "mixed"}})
	added, err := register(t, env, client.RegisterRequest{Name: "prod"})
	require.NoError(t, err)
	require.Equal(t, []any{client.OwnerConvox, "3.24.9"}, []any{added.Owner, added.Version})
	require.Equal(t, "arn:aws:eks:us-east-2:123456789012:cluster/prod", added.ClusterARN)
	require.Empty(t, added.Warnings)
	require.Empty(t, added.Drift)
	s := scene{env.RackOf(cluster), t, env}

	release := s.HoldJoins()
	raise := s.Set("min_on_demand_count=2")
	for _, resp := range []racktest.Response{s.startImport(), env.Do(http.MethodPost, s.Path("/plan"), `{"import": true}`)} {
		require.Contains(t, racktest.Decode[client.Problem](resp, http.StatusConflict).Detail, "then import")
	}
	release()
	env.Expect(raise, client.StatusSucceeded)
	exported := racktest.Decode[client.Export](env.As(client.RoleViewer).Get(s.Path("/export?format=convox")), http.StatusOK)
	require.Regexp(t, `^convox rack params set .*min_on_demand_count=2 .*-r prod$`, exported.Command)
	require.Equal(t, http.StatusBadRequest, env.Get(s.Path("/export?format=terraform")).Status)

	// Convox applies a maximum of its own.
	require.NoError(t, s.Edit(s.Groups()[0].Name, rack.GroupUpdate{Max: new(20)}))
	writes := len(s.Writes())
	want := []client.Change{{Param: "max_on_demand_count", New: new("20")}}
	require.Equal(t, want, racktest.Decode[client.Plan](env.Do(http.MethodPost, s.Path("/plan"), `{"import": true}`), http.StatusOK).Changes)
	imported := s.importValues("Idempotency-Key: once")
	require.Equal(t, want, imported.Changes)
	require.Equal(t, imported.ID, s.importValues("Idempotency-Key: once").ID)
	row := s.History()[0]
	require.Equal(t, []any{client.HistoryKindImport, &imported.ID, "catch up"}, []any{row.Kind, row.ApplyID, row.Reason})
	require.Len(t, s.audited(rack.ActionImport), 1)
	require.Len(t, s.Writes(), writes)
	s.requireSound()

	require.Contains(t, racktest.Codes(s.Plan("node_disk=50").Blockers), "convox_owns")
	require.Equal(t, client.OwnerRackd, racktest.Decode[client.Rack](env.Do(http.MethodPatch, s.Path(""), `{"owner": "rackd"}`), http.StatusOK).Owner)
	require.Equal(t, "owner convox to rackd", s.audited(rack.ActionRackUpdate)[0].Detail)
	require.Empty(t, s.Plan("node_disk=50").Blockers)
	require.Contains(t, s.advice(), "convox_found")
}

func TestAnUnmanagedParameterIsTakenOverByNameOrByImport(t *testing.T) {
	const encryption, tokens = "ebs_volume_encryption_enabled", "imds_http_tokens"
	s := onSandbox(t, sandbox.Spec{Convox: "3.25.7", Values: rack.Values{"high_availability": "false", encryption: "true", tokens: "required"}})
	// This is how an upgrade leaves a rack that was registered earlier.
	execSQL(t, s.env, `UPDATE racks SET owner = 'rackd', params = '{"high_availability": "false"}', unmanaged = '{`+encryption+`,`+tokens+`}';
		SET session_replication_role = replica; DELETE FROM history WHERE param <> 'high_availability'`)
	setting := func(key string) string { return s.Templates()[s.Groups()[0].Name][key] }
	require.Empty(t, s.Drift().Differences)
	require.Contains(t, s.advice(), "import_finds_more")
	require.Equal(t, []string{encryption, tokens}, s.unmanaged(""))
	require.NotContains(t, racktest.Decode[client.RackParams](s.env.Get(s.Path("/params?view=effective")), http.StatusOK).Params, tokens)
	fleet := racktest.Decode[map[string]json.RawMessage](s.env.Get("/v1/params/"+tokens+"/racks"), http.StatusOK)
	require.JSONEq(t, `[{"rack": "my-rack", "value": "", "stored": false, "unmanaged": true}]`, string(fleet["items"]))

	// Unsetting it changes no stored value, and still brings the cluster to the default.
	restate := client.SetParamsRequest{Unset: []string{tokens}, Confirm: true}
	release := s.HoldJoins()
	cancelled := s.Submit(restate)
	racktest.Until(t, "the new group", func() bool { return len(s.Groups()) == 2 })
	s.env.Cancel(cancelled)
	require.NotEqual(t, client.StatusSucceeded, s.env.Wait(cancelled).Status)
	release()
	require.Equal(t, []string{encryption, tokens}, s.unmanaged(""))

	s.env.Expect(s.Submit(restate), client.StatusSucceeded)
	require.Equal(t, []string{"optional", "true"}, []string{setting("MetadataOptions.HttpTokens"), setting("BlockDeviceMapping.1.Ebs.Encrypted")})
	require.Equal(t, []string{encryption}, s.unmanaged(""))

	require.Equal(t, []client.Change{{Param: encryption, New: new("true"), WasUnmanaged: true}}, s.importValues().Changes)
	require.Empty(t, s.unmanaged(""))
	require.Equal(t, []string{encryption}, s.unmanaged("?revision=1"))

	reverted := s.env.Expect(racktest.Decode[client.Apply](s.env.Do(http.MethodPost, s.Path("/revert"), `{"revision": 1}`), http.StatusAccepted), client.StatusSucceeded)
	require.Empty(t, reverted.Steps)
	require.Contains(t, s.env.Notices(reverted)[0], "not reverting "+encryption)
	s.requireSound()
}
