package realtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const gpuOverlay = `[{"name":"gpu","requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["g6f"]}],"capacity":{"nvidia.com/gpu":"1"}}]`

var shortVerdictWait = racktest.WithSettings(racktest.VerdictWait + "=20s")

func classConfig(fields string) string { return `karpenter_config={"ec2NodeClass":{` + fields + `}}` }

// foreign is a pool or a class of someone else's, shaped like the workload pool's.
func (s *scene) foreign(kind rack.Kind) rack.Object {
	s.t.Helper()
	const name = "theirs"
	objects, err := karpenter.Render(s.cluster.Name(), rack.Settings{Values: rack.Values{poolsName: fmt.Sprintf(`[{"name":%q,"dedicated":true}]`, name)}})
	require.NoError(s.t, err)
	object := objects[slices.IndexFunc(objects, func(o rack.Object) bool { return o.Kind == kind && o.Name == name })]
	object.Labels = map[string]string{k8s.LabelManagedBy: "Helm"}
	return object
}

func (s *scene) put(objects ...rack.Object) {
	s.t.Helper()
	for _, object := range objects {
		require.NoError(s.t, s.cluster.Kube.PutObject(object))
	}
}

func (s *scene) awaitCondition(kind rack.Kind, name, condition, status string) {
	s.t.Helper()
	s.until(fmt.Sprintf("%s/%s to be %s=%s", kind, name, condition, status), func() bool {
		object, err := s.cluster.Kube.Object(kind, name)
		require.NoError(s.t, err)
		found, _ := object.Condition(condition)
		return found.Status == status
	})
}

func (s *scene) claims() []karpv1.NodeClaim {
	s.t.Helper()
	claims, err := s.cluster.NodeClaims(s.t.Context())
	require.NoError(s.t, err)
	return claims
}

func (s *scene) place(document string) client.Placement {
	s.t.Helper()
	body, err := json.Marshal(map[string]string{"document": document})
	require.NoError(s.t, err)
	return racktest.Decode[client.Placement](s.Do(http.MethodPost, s.rack.Path("/placement"), string(body)), http.StatusOK)
}

func (s *scene) awaitReplaced(nodes []string) {
	s.t.Helper()
	for left := len(nodes) - 1; left >= 0; left-- { // one wait for each, since it takes them one at a time
		s.until("Karpenter to replace a node", func() bool {
			return len(slices.DeleteFunc(s.poolNodes("workload"), func(node string) bool { return !slices.Contains(nodes, node) })) <= left
		})
	}
}

func withoutSubnets(class *rack.Object) {
	class.Spec["subnetSelectorTerms"] = []any{map[string]any{"tags": map[string]any{"karpenter.sh/discovery": "elsewhere"}}}
}

func TestABadClassDoesNotStopThePool(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true}, shortVerdictWait)
	s.run("an alias that does not exist rolls back", func(t *testing.T, s *scene) {
		failure := s.Expect(s.rack.Set(classConfig(`"amiSelectorTerms":[{"alias":"al2023@v20250101"}]`)), client.StatusRolledBack).Error
		require.EqualValues(t, rack.FailureNotReady, failure.Code)
		require.Contains(t, failure.Message, "AMIsReady")
		require.Contains(t, failure.Message, "log")
		s.requireLaunches("workload")
	})
	s.run("a root disk below the image's size is blocked", func(_ *testing.T, s *scene) {
		s.blocked("root_disk_too_small", classConfig(`"blockDeviceMappings":[{"deviceName":"/dev/xvda","ebs":{"volumeSize":"10Gi"}}]`))
	})
	s.run("an alias that exists succeeds", func(_ *testing.T, s *scene) {
		s.rack.Change(classConfig(`"amiSelectorTerms":[{"alias":"al2023@` + sandbox.LatestRelease + `"}]`))
		s.requireClean()
	})
}

func TestTurningKarpenterOnAndOff(t *testing.T) {
	s := scenario(t, sandbox.Spec{KarpenterInstalled: true, AuthMode: true, Autoscaler: true}, shortVerdictWait)
	autoscaler := controller
	autoscaler.Name = k8s.AutoscalerName
	web := s.protect(s.deploy("web", 2))
	s.run("rolls back while the node role cannot be used", func(t *testing.T, s *scene) {
		t.Cleanup(s.env.Cloud.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "AddRoleToInstanceProfile"}))
		failure := s.Expect(s.rack.Set("karpenter_enabled=true"), client.StatusRolledBack).Error
		require.EqualValues(t, rack.FailureNotReady, failure.Code)
		require.Contains(t, failure.Message, "InstanceProfileReady")
		require.Empty(t, s.objects(rack.KindNodeClass))
	})
	s.run("on", func(_ *testing.T, s *scene) {
		s.rack.Change("karpenter_enabled=true", "karpenter_consolidate_after=Never")
		s.awaitReady(autoscaler, 0)
		s.requireClean()
	})
	s.run("off", func(t *testing.T, s *scene) {
		api := s.protect(s.deploy("api", 2))
		require.Subset(t, s.poolNodes("workload"), s.readyOn(api))
		s.rack.Change("karpenter_enabled=false")
		require.Empty(t, s.objects(rack.KindNodePool))
		require.Empty(t, s.objects(rack.KindNodeClass))
		require.Empty(t, s.cluster.Instances())
		require.Len(t, s.readyOn(api), 2)
		require.Len(t, s.readyOn(web), 2)
		require.Len(t, s.readyOn(autoscaler), 1)
		s.requireClean()
	})
}

func TestSomeoneElsesBrokenPoolAndTheOverlayGate(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.put(s.foreign(rack.KindNodePool))
	s.awaitCondition(rack.KindNodePool, "theirs", "Ready", "False")
	s.run("a missing class does not block the first overlay", func(_ *testing.T, s *scene) {
		s.rack.Change(overlaysName + "=" + gpuOverlay)
		s.requireLaunches("workload")
	})

	class := s.foreign(rack.KindNodeClass)
	withoutSubnets(&class)
	s.put(class)
	s.awaitCondition(rack.KindNodeClass, "theirs", "SubnetsReady", "False")
	for name, change := range map[string]string{
		"a drain of the controller's node": newType,
		"a new pool":                       poolsName + "=" + batchPool,
		"another overlay":                  overlaysName + "=" + priceOverlay("m5"),
	} {
		s.run("a class without subnets blocks "+name, func(t *testing.T, s *scene) {
			require.Contains(t, s.blocked("class_not_ready", change).Message, "theirs")
		})
	}

	s.run("a new pool launches once theirs has gone", func(t *testing.T, s *scene) {
		require.NoError(t, s.cluster.Kube.RemoveObject(rack.KindNodePool, "theirs"))
		s.rack.Change(poolsName + "=" + batchPool)
		s.requireLaunches("batch")
	})
}

func TestAPoolThatCanLaunchNothingIsNoSuccess(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true}, shortVerdictWait)
	image := sandbox.Image{Arch: "x86_64", Variant: "standard", Release: sandbox.LatestRelease}
	pinned := classConfig(`"amiFamily":"AL2023","amiSelectorTerms":[{"id":"` + image.ID() + `"}]`)
	s.run("with the image in the same change", func(t *testing.T, s *scene) {
		require.Contains(t, s.Expect(s.rack.SetConfirmed(pinned, "karpenter_arch=arm64"), client.StatusRolledBack).Error.Message, image.ID())
	})
	s.rack.Change(pinned)
	s.run("with the image pinned before", func(t *testing.T, s *scene) {
		require.Contains(t, s.Expect(s.rack.SetConfirmed("karpenter_arch=arm64"), client.StatusRolledBack).Error.Message, image.ID())
	})
	s.run("placement offers only what the image can run", func(t *testing.T, s *scene) {
		s.finding(s.rack.Change("karpenter_arch=amd64,arm64").Warnings, "architecture_without_image")
		require.Empty(t, s.place("nodeSelector: {kubernetes.io/arch: arm64}").Pools[0].InstanceTypes)
		require.NotEmpty(t, s.place("nodeSelector: {kubernetes.io/arch: amd64}").Pools[0].InstanceTypes)
		s.requireLaunches("workload")
	})
}

func priceOverlay(family string) string {
	return `[{"name":"costlier","requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["` + family + `"]}],"priceAdjustment":"+50%"}]`
}

func TestThePlanSaysThatAPriceOverlayReplacesNodes(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Values: rack.Values{"karpenter_instance_families": "m5,m6a"}})
	web := s.protect(s.deploy("web", 2))
	before := s.nodes(k8s.LabelNodePool)[0]
	s.rack.Change("karpenter_consolidate_after=1s")

	apply := s.rack.Change(overlaysName + "=" + priceOverlay(before.Labels["karpenter.k8s.aws/instance-family"]))

	require.Contains(t, s.finding(apply.Warnings, "reprices_nodes").Message, "workload")
	s.awaitReplaced([]string{before.Name})
	s.awaitReady(web, 2)
}

func TestPlacementKnowsTheLivePools(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.run("someone else's pool", func(t *testing.T, s *scene) {
		s.put(s.foreign(rack.KindNodeClass), s.foreign(rack.KindNodePool))
		s.deploy("guest", 1, selecting(k8s.LabelNodePool, "theirs"), tolerating("dedicated-node"))
		placement := s.place("{nodeSelector: {karpenter.sh/nodepool: theirs}, tolerations: [{operator: Exists}]}")
		require.Contains(t, s.finding(placement.Warnings, "other_pool").Message, "theirs")
	})
	s.run("a pool that is not Ready", func(t *testing.T, s *scene) {
		require.NoError(t, s.cluster.Kube.EditObject(rack.KindNodeClass, "workload", withoutSubnets))
		s.awaitCondition(rack.KindNodePool, "workload", "Ready", "False")
		placement := s.place("resources: {requests: {cpu: 1}}")
		require.Contains(t, s.finding(placement.Warnings, "pool_not_ready").Message, "workload")
	})
}

func TestThePlanAgreesWithKarpenterOnWhatReplacesNodes(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Values: rack.Values{
		"karpenter_config": `{"ec2NodeClass":{"kubelet":{"clusterDNS":["10.0.0.10","10.0.0.11"]}}}`,
	}})
	web := s.protect(s.deploy("web", 2, requesting(corev1.ResourceCPU, "100m")))
	before := s.poolNodes("workload")
	const hashKey = "karpenter.k8s.aws/ec2nodeclass-hash"
	hash := s.claims()[0].Annotations[hashKey]
	s.run("reordering clusterDNS replaces none", func(t *testing.T, s *scene) {
		reordered := classConfig(`"kubelet":{"clusterDNS":["10.0.0.11","10.0.0.10"]}`)
		require.Zero(t, s.rack.Plan(reordered).NodesReplaced)
		s.rack.Change(reordered)
		// A node of the new class has the hash by which Karpenter finds the old ones current.
		s.requireLaunches("workload")
		for _, claim := range s.claims() {
			require.Equal(t, hash, claim.Annotations[hashKey])
		}
		require.Subset(t, s.poolNodes("workload"), before)
	})
	s.run("another server replaces all", func(t *testing.T, s *scene) {
		before := s.poolNodes("workload")
		changed := classConfig(`"kubelet":{"clusterDNS":["10.0.0.12"]}`)
		require.Equal(t, len(before), s.rack.Plan(changed).NodesReplaced)
		s.rack.Change(changed)
		s.awaitReplaced(before)
		s.awaitReady(web, 2)
	})
}

func TestThePlanNamesTheWorkloadsThatKarpentersRollTakesDown(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	single, pair := s.deploy("single", 1), s.deploy("pair", 2)
	guarded := s.protect(s.deploy("guarded", 2))
	before := s.poolNodes("workload")
	require.Len(t, before, 1)

	apply := s.rack.Change("karpenter_node_labels=team=data")

	s.awaitReplaced(before)
	s.awaitReady(single, 1)
	s.awaitReady(pair, 2)
	require.NotEmpty(t, s.cluster.Outages())
	require.False(t, namesDown(apply.Warnings, guarded))
}
