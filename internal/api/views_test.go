package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestTheCatalogue(t *testing.T) {
	env, _ := withRack(t, noWorker())
	info := read[client.ParamInfo](t, env.Session, "/v1/params/"+perZone)
	require.NotEmpty(t, info.Description)
	require.Equal(t, client.ParamInfo{
		Name: perZone, Type: "integer", Default: "1", Groups: []string{"karpenter", "scaling"}, MinVersion: "3.25.7",
		Min: new(1), Max: new(100), Choices: []string{}, Description: info.Description,
	}, info)

	all := read[client.ParamInfoList](t, env.Session, "/v1/params").Items
	require.Equal(t, all, pages[client.ParamInfo](t, env.Session, "/v1/params?limit=7", func() {}))
	scaling := read[client.ParamInfoList](t, env.Session, "/v1/params?group=scaling").Items
	require.Contains(t, scaling, info)
	require.Less(t, len(scaling), len(all))
	refused(t, env.Get("/v1/params/node_dsk"), http.StatusNotFound, client.CodeNotFound, "node_disk")
}

func TestRegistrationListsDriftThatReconcileMends(t *testing.T) {
	env, _ := withRack(t)
	env.AddCluster(sandbox.Spec{Name: "eks-7", Karpenter: true})
	body := `{"name": "prod", "cluster": "eks-7", "region": "us-east-2", "version": "3.25.7", "params": {"` + perZone + `": 2}}`
	resp := env.Do(http.MethodPost, "/v1/racks", body)
	registered := racktest.Decode[client.Rack](resp, http.StatusCreated)
	require.Equal(t, "2", registered.Params[perZone])
	require.NotEmpty(t, registered.Drift)
	require.Equal(t, registered.Drift, read[client.Drift](t, env.Session, resp.Header.Get("Location")+"/drift").Differences)
	refused(t, env.Do(http.MethodPost, "/v1/racks", body), http.StatusConflict, client.CodeConflict, "prod")

	env.Expect(racktest.Decode[client.Apply](env.Do(http.MethodPost, "/v1/racks/prod/reconcile", ""), http.StatusAccepted), client.StatusSucceeded)
	require.Empty(t, read[client.Drift](t, env.Session, "/v1/racks/prod/drift").Differences)

	found := read[client.RackList](t, env.Session, "/v1/racks?search=RO").Items
	require.Len(t, found, 1)
	require.Equal(t, client.RackStatusRunning, found[0].Status)
	require.Equal(t, client.DriftCheck{Time: found[0].LastCheck.Time, Nodes: 6, Ready: new(6)}, *found[0].LastCheck)
	require.Equal(t, []string{"my-rack", "prod"},
		names(pages[client.Rack](t, env.Session, "/v1/racks?limit=1", func() {}), func(r client.Rack) string { return r.Name }))
}

func TestNodeGroups(t *testing.T) {
	env, r := withRack(t, noWorker())
	groups := r.NodeGroups()
	require.Len(t, groups, 3)
	require.Equal(t, client.NodeGroup{
		Name: r.Groups()[0].Name, Kind: client.GroupRoleSystem, Zone: "us-east-2a", Status: "ACTIVE", CapacityType: "ON_DEMAND",
		InstanceType: "t3.small", Disk: 20, Min: 1, Desired: 1, Max: 100, Nodes: 1, Ready: 1,
		KubernetesVersion: "1.34", ReleaseVersion: "1.34.2-20251120", LatestRelease: "1.34.2-20251120",
		Subnets: []string{"subnet-us-east-2a"}, NodeRoleARN: "arn:aws:iam::123456789012:role/my-rack-nodes",
		Labels: map[string]string{"convox.io/system-node": "true"}, Taints: []string{"convox.io/system-node=true:NoSchedule"}, Issues: []client.Issue{},
	}, groups[0])

	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	refused(t, env.Get(r.Path("/node-groups")), http.StatusBadGateway, client.CodeCloudError, "my-rack")
}

func TestManifestsAreTheSameAsJSONAndAsYAML(t *testing.T) {
	env, r := withRack(t, noWorker())
	want := read[client.ManifestList](t, env.Session, r.Path("/manifests")).Items
	require.Len(t, want, 2)

	resp := env.Get(r.Path("/manifests"), "Accept: application/yaml")
	require.Equal(t, "application/yaml", resp.Header.Get("Content-Type"))
	var got []client.Manifest
	for document := range strings.SplitSeq(resp.Body, "\n---\n") {
		var manifest client.Manifest
		require.NoError(t, yaml.Unmarshal([]byte(document), &manifest))
		got = append(got, manifest)
	}
	require.Equal(t, want, got)
}

func TestForesight(t *testing.T) {
	env, r := withRack(t, noWorker())
	require.NotEmpty(t, read[client.FindingList](t, env.Session, r.Path("/advice")).Items)

	week := read[client.Calendar](t, env.Session, r.Path("/disruption?tz=Europe/Berlin&from=2026-03-23&nodes=40"))
	require.Equal(t, "2026-03-23T00:00:00+01:00", week.From.Format(time.RFC3339))
	require.Equal(t, new(4), week.Pools[0].Reasons[0].Intervals[0].Allowed)

	place := func(arch string) client.PoolPlacement {
		pod := "kind: Pod\napiVersion: v1\nspec:\n  nodeSelector: {kubernetes.io/arch: " + arch + "}\n  containers: [{name: web}]\n"
		placed, err := env.Client.PlacePodWithResponse(t.Context(), r.Name(), client.DocumentRequest{Document: pod})
		require.NoError(t, err)
		return placed.JSON200.Pools[0]
	}
	require.NotEmpty(t, place("amd64").InstanceTypes)
	require.Contains(t, place("arm64").RuledOutBy.Message, "arch")

	provisioner := "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nspec:\n  ttlSecondsAfterEmpty: 30\n"
	converted, err := env.Client.ConvertDocumentWithResponse(t.Context(), client.DocumentRequest{Document: provisioner})
	require.NoError(t, err)
	require.Contains(t, converted.JSON200.Params["karpenter_config"], "WhenEmpty")
	require.NotEmpty(t, converted.JSON200.Notes)
}
