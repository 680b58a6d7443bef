//go:build compat

package compat

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestAStoredConvoxRackKeepsWhatTheReleaseDidNotKnow(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.24.9", "3.25.7"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			env, old := startOld(t)
			cluster := env.AddCluster(sandbox.Spec{Name: "stored", Convox: version, Zones: 1, Workloads: true, Values: rack.Values{
				"karpenter_auth_mode": "true", "karpenter_enabled": "true", "build_node_enabled": "true",
				"ebs_volume_encryption_enabled": "true", "imds_http_tokens": "required", "tags": "team=web", "user_data": "echo hello",
				"additional_node_groups_config":  `[{"id":0,"type":"m5.large","label":"batch","dedicated":true}]`,
				"additional_build_groups_config": `[{"id":0,"type":"c5.large","min_size":1}]`,
			}})
			request := registration(cluster)
			request.Version = version
			_, err := old.api.RegisterRackWithResponse(t.Context(), nil, request)
			require.NoError(t, err)
			old.Kill()
			groups, nodes, templates := cluster.Groups(), cluster.Nodes(""), cluster.Templates()
			specs := func() (all []any) {
				for _, kind := range []rack.Kind{rack.KindNodeClass, rack.KindNodePool} {
					objects, err := cluster.Kube.Objects(kind)
					require.NoError(t, err)
					for _, object := range objects {
						all = append(all, object.Spec)
					}
				}
				return all
			}
			before := specs()

			env.Start()

			r := env.RackOf(cluster)
			require.EqualValues(t, rack.OwnerRackd, r.Registered.Owner)
			require.Empty(t, r.Drift().Differences)
			for _, group := range r.NodeGroups() {
				require.Equal(t, strings.Contains(group.Name, "-additional-"), string(group.Kind) == string(rack.RoleOther), group.Name)
			}

			env.Expect(r.Reconcile(), client.StatusSucceeded)
			require.Equal(t, groups, cluster.Groups())
			require.Equal(t, nodes, cluster.Nodes(""))
			require.Equal(t, before, specs())

			r.Change("node_disk=40")
			require.Empty(t, r.Drift().Differences)
			require.Len(t, cluster.Groups(), len(groups))
			for i, group := range cluster.Groups() {
				if strings.Contains(group.Name, "-additional-") {
					require.Equal(t, groups[i], group)
					continue
				}
				want := templates[groups[i].Template.Name]
				want["BlockDeviceMapping.1.Ebs.VolumeSize"] = "40"
				require.Equal(t, want, cluster.Templates()[group.Template.Name])
				scaling, _ := cluster.ScalingGroup(group.Name)
				require.True(t, slices.Contains(scaling.Tags, rack.ScalingTag{Key: "team", Value: "web", Propagate: true}), scaling.Tags)
			}
			classes, err := cluster.Kube.Objects(rack.KindNodeClass)
			require.NoError(t, err)
			require.Len(t, classes, 2)
			for _, class := range classes {
				spec, err := json.Marshal(class.Spec)
				require.NoError(t, err)
				for _, kept := range []string{`"encrypted":true`, `"httpTokens":"required"`, `"team":"web"`} {
					require.Contains(t, string(spec), kept, class.Name)
				}
			}
		})
	}
}
