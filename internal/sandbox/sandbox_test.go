package sandbox_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

const (
	firstGroup = "my-rack-us-east-2a-0a1b2c3d4e5f60718"
	patience   = time.Minute
	glance     = 10 * time.Millisecond
)

func connect(s *sandbox.Sandbox, c *sandbox.Cluster) cloud.Conn {
	return cloud.NewProvider(s.AWSConfig(), cloud.Options{CallsPerSecond: 1e6}).Connect(c.Access())
}

func myRack(t *testing.T, options sandbox.Options) (*sandbox.Sandbox, *sandbox.Cluster, cloud.Conn) {
	t.Helper()
	s := sandboxtest.Start(t, options)
	c := sandboxtest.Cluster(t, s, sandbox.Spec{Name: "my-rack"})
	return s, c, connect(s, c)
}

func TestOnlyLoopbackAddressesAreAccepted(t *testing.T) {
	t.Parallel()
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := sandbox.Start(sandbox.Options{Listen: address})
		require.ErrorContains(t, err, "only on loopback", address)
	}
	_, err := sandbox.Start(sandbox.Options{Listen: "4566"})
	require.ErrorContains(t, err, "must look like 127.0.0.1:4566")
	require.Contains(t, sandboxtest.Start(t, sandbox.Options{Listen: "localhost:0"}).URL(), "http://127.0.0.1:")
}

func TestEnvConfiguresTheSDK(t *testing.T) {
	s, c, _ := myRack(t, sandbox.Options{})
	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	loaded, err := config.LoadDefaultConfig(t.Context())
	require.NoError(t, err)
	require.Equal(t, s.URL(), *loaded.BaseEndpoint)
	nodes, err := cloud.NewProvider(loaded, cloud.Options{}).Connect(c.Access()).Kube.Nodes(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, nodes, 3)
}

func TestTheDevClusters(t *testing.T) {
	t.Parallel()
	s := sandboxtest.Start(t, sandbox.Options{})
	require.NoError(t, s.AddDevClusters())
	require.NoError(t, s.AddDevClusters())
	observe := func(name string) rack.Cluster {
		seen, err := cloud.Observe(t.Context(), connect(s, s.Cluster(name)),
			rack.Scope{Groups: true, Templates: true, AuthMode: true, Karpenter: true, Workloads: true})
		require.NoError(t, err)
		require.NotEmpty(t, seen.Pods)
		require.NotNil(t, seen.Controller)
		return seen
	}

	mine := observe("my-rack")
	require.Len(t, mine.Groups, 3)
	require.Equal(t, firstGroup, mine.Groups[0].Name)
	require.Equal(t, "t3.small", mine.Groups[0].InstanceType())
	require.Equal(t, "convox.io/system-node=true:NoSchedule", mine.Groups[0].Taints[0].String())
	require.Equal(t, rack.AuthAPIAndConfigMap, mine.AuthMode)
	require.Len(t, mine.Objects, 2)
	require.Len(t, observe("solo-rack").Groups, 1)

	classic := observe("classic-rack")
	require.Equal(t, rack.OnDemand, classic.Groups[0].CapacityType)
	require.Equal(t, rack.Spot, classic.Groups[2].CapacityType)
	require.Equal(t, rack.AuthConfigMap, classic.AuthMode)
	require.NotNil(t, classic.Autoscaler)
	require.Empty(t, classic.Objects)
	require.Empty(t, s.Writes())
}

func TestWorkInFlightSurvivesACrash(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "state.json")
	s := sandboxtest.Start(t, sandbox.Options{StateFile: file, Timing: sandbox.Timing{Update: time.Second}})
	c := sandboxtest.Cluster(t, s, sandbox.Spec{Name: "my-rack", Karpenter: true, ExternalID: "id-1"})
	c.HoldJoins()
	conn, token, raise := connect(s, c), uuid.NewString(), rack.GroupUpdate{Min: new(2), Desired: new(2)}
	require.NoError(t, conn.AWS.EnsureQueue(t.Context()))
	update, err := conn.AWS.UpdateGroup(t.Context(), firstGroup, raise, token)
	require.NoError(t, err)

	// A copy taken while the sandbox runs is what a crash would leave.
	var saved []byte
	require.Eventually(t, func() bool {
		saved, _ = os.ReadFile(file)
		return strings.Contains(string(saved), update.ID)
	}, patience, glance)
	file = filepath.Join(t.TempDir(), "state.json")
	require.NoError(t, os.WriteFile(file, saved, 0o600))

	s = sandboxtest.Start(t, sandbox.Options{StateFile: file})
	conn = connect(s, s.Cluster("my-rack"))
	replayed, err := conn.AWS.UpdateGroup(t.Context(), firstGroup, raise, token)
	require.NoError(t, err)
	require.Equal(t, update.ID, replayed.ID)
	require.Eventually(t, func() bool {
		now, _ := conn.AWS.Update(t.Context(), firstGroup, update.ID)
		nodes, _ := conn.Kube.Nodes(t.Context(), k8s.LabelNodeGroup+"="+firstGroup)
		return now.Status == rack.UpdateSuccessful && len(nodes) == 2
	}, patience, glance)
	seen, err := cloud.Observe(t.Context(), conn, rack.Scope{Groups: true, Templates: true, Karpenter: true, Queue: true})
	require.NoError(t, err)
	require.True(t, seen.Queue.Complete)
	require.Len(t, seen.Objects, 2)
}

func TestADamagedStateFileIsNamedAndKept(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "state.json")
	require.NoError(t, os.WriteFile(file, []byte("{"), 0o600))
	_, err := sandbox.Start(sandbox.Options{StateFile: file})
	require.ErrorContains(t, err, file)
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, "{", string(kept))
}

func TestASeedDecidesWhichCallsFail(t *testing.T) {
	t.Parallel()
	failures := func(seed uint64) (failed []bool) {
		s, _, conn := myRack(t, sandbox.Options{Seed: seed})
		s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Probability: 0.5})
		for range 32 {
			_, err := conn.AWS.Cluster(t.Context())
			failed = append(failed, err != nil)
		}
		return failed
	}
	first := failures(1)
	require.Equal(t, first, failures(1))
	require.NotEqual(t, first, failures(2))
}

func TestInstanceTypesFollowTheirFamilies(t *testing.T) {
	t.Parallel()
	types := map[string]rack.InstanceType{}
	for _, each := range sandbox.InstanceTypes("us-east-2") {
		types[each.Name] = each
	}
	require.Greater(t, len(types), 250)
	for name, want := range map[string][]any{
		"t3.small": {"amd64", 2, 2048}, "t4g.medium": {"arm64", 2, 4096}, "m7g.medium": {"arm64", 1, 4096},
		"c7i-flex.2xlarge": {"amd64", 8, 16384}, "g5g.xlarge": {"arm64", 4, 8192}, "gr6f.4xlarge": {"amd64", 16, 131072},
		"r5.metal": {"amd64", 96, 786432},
	} {
		require.Equal(t, want, []any{types[name].Arch, types[name].VCPUs, types[name].MemoryMiB}, name)
	}
	require.Zero(t, types["g6f.large"].GPU.Count)
	require.Equal(t, 4, types["g5.12xlarge"].GPU.Count)
	require.Equal(t, "AMD", types["g4ad.xlarge"].GPU.Manufacturer)
	require.Equal(t, []rack.Zone{{Name: "us-east-2c", ID: "use2-az3"}}, types["trn1.2xlarge"].Zones)
}
