package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// ownedScene registers a cluster with rackd as its owner. The request has the rest of the registration.
func ownedScene(t *testing.T, spec sandbox.Spec, complete func(*client.RegisterRequest, *sandbox.Cluster)) scene {
	t.Parallel()
	env := racktest.New(t)
	cluster := env.AddCluster(spec)
	request := client.RegisterRequest{Name: cluster.Name(), Region: cluster.Access().Region, Version: "3.25.7", Owner: client.OwnerRackd}
	if complete != nil {
		complete(&request, cluster)
	}
	_, err := env.Client.RegisterRackWithResponse(t.Context(), nil, request)
	require.NoError(t, err)
	return scene{env.RackOf(cluster), t, env}
}

func TestLaunchSettingsReplaceASleepingRackAndKeepWhatIsUnmanaged(t *testing.T) {
	s := ownedScene(t, sandbox.Spec{Convox: "3.25.7", Values: rack.Values{
		"high_availability": "false", "tags": "team=a", "user_data": "echo hello", "node_volume_iops": "4000",
		"schedule_rack_scale_down": "0 18 * * *", "schedule_rack_scale_up": "0 8 * * *",
	}}, nil)
	old := s.Groups()[0]
	userData := s.Templates()[old.Template.Name]["UserData"]
	require.NotEmpty(t, userData)
	require.NoError(t, s.RunSchedule("scaledown"))
	require.Empty(t, s.Drift().Differences)
	s.env.Expect(s.Reconcile(), client.StatusSucceeded)
	require.Empty(t, s.Writes())

	s.Change("ebs_volume_encryption_enabled=true", "imds_http_tokens=required", "tags=cost=1")

	require.Equal(t, []rack.Sizes{{Max: 100}}, s.Sizes())
	group := s.Groups()[0]
	require.NotEqual(t, old.Name, group.Name)
	require.Subset(t, s.Templates()[group.Name], map[string]string{
		"UserData": userData, "MetadataOptions.HttpTokens": "required",
		"BlockDeviceMapping.1.Ebs.Encrypted": "true", "BlockDeviceMapping.1.Ebs.Iops": "4000",
	})
	require.Equal(t, []string{s.Name(), "1", ""}, []string{s.scalingTag(group.Name, "Rack"), s.scalingTag(group.Name, "cost"), s.scalingTag(group.Name, "team")})
	require.Empty(t, s.Drift().Differences)

	require.NoError(t, s.RunSchedule("scaleup"))
	require.Equal(t, []rack.Sizes{{Min: 1, Desired: 1, Max: 100}}, s.Sizes())
	require.Empty(t, s.Drift().Differences)
}

func TestTheFirstReconcileGivesAPlainClusterItsSystemGroups(t *testing.T) {
	s := ownedScene(t, sandbox.Spec{Plain: true, Workloads: true}, func(request *client.RegisterRequest, cluster *sandbox.Cluster) {
		request.Subnets, request.NodeRoleARN = cluster.Subnets(), cluster.NodeRoleARN()
		request.Params = racktest.Values("node_capacity_type=mixed", "min_on_demand_count=2", "ebs_volume_encryption_enabled=true")
	})
	theirs := s.Groups()[0]
	require.Len(t, s.Drift().Differences, 3)

	s.env.Expect(s.Reconcile(), client.StatusSucceeded)

	ready := map[string]int{}
	for _, group := range s.NodeGroups() {
		if group.Kind == client.GroupRoleSystem {
			ready[group.Zone] = group.Ready
			require.Equal(t, "true", s.Templates()[group.Name]["BlockDeviceMapping.1.Ebs.Encrypted"])
		}
	}
	require.Equal(t, map[string]int{"us-east-2a": 2, "us-east-2b": 1, "us-east-2c": 1}, ready)
	require.False(t, slices.ContainsFunc(s.Writes(), func(write sandbox.Write) bool { return write.Target == theirs.Name }))
	s.requireSound()
}
