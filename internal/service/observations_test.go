package service_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/dump"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

// useInEveryWay does with an observation all that the callers of observe do.
func useInEveryWay(t *testing.T, r rack.Rack, cluster rack.Cluster, scope rack.Scope) {
	plan.Drift(r, cluster)
	plan.SystemZones(r, cluster)
	plan.Groups(r, cluster)
	plan.ReleaseAdvice(r, cluster)
	plan.OwnerAdvice(r, cluster)
	foresight.PoolUsage(cluster)
	_, _, _ = plan.Import(r, cluster) // a refusal must leave it alone too
	_, _, _ = plan.AdoptSettings(r, nil, cluster)
	objects, err := karpenter.Render(r.Cluster, r.Settings)
	require.NoError(t, err)
	if len(objects) > 0 {
		in := foresight.Input{Values: r.Values, Objects: objects, Cluster: cluster, Scope: scope, Zones: plan.Zones(r, cluster)}
		foresight.Advise(in)
		require.NoError(t, errOf(foresight.Place(in, `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"name":"web"}]}}`)))
	}
}

func TestNoUseOfAnObservationWritesToIt(t *testing.T) {
	pools := rack.Values{"additional_karpenter_nodepools_config": `[{"name":"batch"}]`}
	for name, spec := range map[string]sandbox.Spec{
		"classic":   {Build: true, Autoscaler: true, Workloads: true, KarpenterInstalled: true, OlderRelease: 1, ExtraGroups: []string{"other"}},
		"Karpenter": {Build: true, Karpenter: true, Workloads: true, Values: pools},
		"Convox":    {Build: true, Karpenter: true, Workloads: true, Values: pools, Convox: "3.25.7"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCloudFixture(t, spec)
			r := f.live()
			scope := plan.ImportScope.Union(plan.DriftScope(r)).Union(foresight.Scope).Union(foresight.PoolsScope).Union(rack.Scope{Releases: true})
			cluster, err := cloud.Observe(t.Context(), cloud.NewProvider(f.sandbox.AWSConfig(), cloud.Options{}).Connect(r.Access), scope)
			require.NoError(t, err)
			before := dump.ForHash(cluster)

			// Values that the cluster lacks make the drift check plan replacements, drains and deletions.
			for _, changes := range [][]rack.Change{
				nil,
				{{Param: "node_type", New: new("m5.xlarge")}, {Param: "node_disk", New: new("77")}, {Param: "tags", New: new("team=a")}},
				{{Param: "karpenter_auth_mode", New: new("true")}, {Param: "karpenter_enabled", New: new("true")}, {Param: "additional_karpenter_nodepools_config"}},
				{{Param: "karpenter_enabled"}, {Param: "build_node_enabled"}},
			} {
				drifted := r
				drifted.Settings = r.With(changes...)
				useInEveryWay(t, drifted, cluster, scope)
			}
			require.Equal(t, before, dump.ForHash(cluster))
		})
	}
}
