package cloud_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

const (
	groupA = "my-rack-us-east-2a-0a1b2c3d4e5f60718"
	groupB = "my-rack-us-east-2b-1a1b2c3d4e5f60718"
)

// account is my-rack in a sandbox of its own, and the adapter's way to it.
type account struct {
	cloud.Conn
	*testing.T
	sandbox *sandbox.Sandbox
	cluster *sandbox.Cluster
}

func newAccount(t *testing.T, options sandbox.Options, spec sandbox.Spec) account {
	t.Helper()
	t.Parallel()
	if spec.Name == "" {
		spec.Name = "my-rack"
	}
	a := account{T: t, sandbox: sandboxtest.Start(t, options)}
	a.cluster = sandboxtest.Cluster(t, a.sandbox, spec)
	a.Conn = a.provider(cloud.Options{CallsPerSecond: 1e6}).Connect(a.cluster.Access())
	return a
}

func (a account) provider(options cloud.Options) cloud.Provider {
	return cloud.NewProvider(a.sandbox.AWSConfig(), options)
}

func (a account) group(name string) rack.NodeGroup {
	a.Helper()
	group, err := a.AWS.Group(a.Context(), name)
	require.NoError(a, err)
	return group
}

func (a account) send(name string, change rack.GroupUpdate) (rack.Update, error) {
	return a.AWS.UpdateGroup(a.Context(), name, change, uuid.NewString())
}

// update sends a change and returns its update once that has ended.
func (a account) update(name string, change rack.GroupUpdate) rack.Update {
	a.Helper()
	update, err := a.send(name, change)
	require.NoError(a, err)
	require.Equal(a, rack.UpdateInProgress, update.Status)
	a.until(func() bool {
		update, err = a.AWS.Update(a.Context(), name, update.ID)
		require.NoError(a, err)
		return update.Status != rack.UpdateInProgress
	})
	return update
}

func (a account) until(condition func() bool) {
	a.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(a, time.Now().Before(deadline), "the condition never held")
	}
}

func (a account) nodes(group string) []k8s.Node {
	a.Helper()
	nodes, err := a.Kube.Nodes(a.Context(), k8s.LabelNodeGroup+"="+group)
	require.NoError(a, err)
	return nodes
}

func raiseTo(n int) rack.GroupUpdate { return rack.GroupUpdate{Min: &n, Desired: &n} }

func requireAWSFault(t testing.TB, err error, fault cloud.Fault, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.True(t, cloud.Is(err, fault), "got %#v", err)
}

func TestRolesKeepAccountsApart(t *testing.T) {
	const secret = "correct-horse-battery"
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Account: "210987654321", ExternalID: secret, Region: "eu-west-1"})
	info, err := a.AWS.Cluster(t.Context())
	require.NoError(t, err)
	require.Equal(t, "arn:aws:eks:eu-west-1:210987654321:cluster/my-rack", info.ARN)
	require.Len(t, a.nodes("my-rack-eu-west-1a-0a1b2c3d4e5f60718"), 1)
	require.Equal(t, 1, a.sandbox.Calls()["sts:AssumeRole"], "the role's credentials are kept")

	for name, c := range map[string]struct {
		edit  func(*rack.Access)
		fault cloud.Fault
		text  string
	}{
		"wrong external id":     {func(a *rack.Access) { a.ExternalID = secret + "-staple" }, cloud.Denied, "assume role"},
		"no external id":        {func(a *rack.Access) { a.ExternalID = "" }, cloud.Denied, "assume role"},
		"malformed external id": {func(a *rack.Access) { a.ExternalID = secret + " !" }, cloud.Refused, "[external id]"},
		"unknown role":          {func(a *rack.Access) { a.RoleARN += "x" }, cloud.Denied, "sts:AssumeRole"},
		"no role":               {func(a *rack.Access) { a.RoleARN = "" }, cloud.NotFound, "No cluster found for name: my-rack."},
		"other region":          {func(a *rack.Access) { a.Region = "us-east-2" }, cloud.NotFound, "No cluster found"},
	} {
		t.Run(name, func(t *testing.T) {
			access := a.cluster.Access()
			c.edit(&access)
			_, err := a.provider(cloud.Options{}).Connect(access).AWS.Cluster(t.Context())
			requireAWSFault(t, err, c.fault, c.text)
			require.NotContains(t, err.Error(), secret)
		})
	}
}

func TestEveryServiceSortsItsFailures(t *testing.T) {
	calls := map[string]func(account) error{
		"eks":    func(a account) error { return a.AWS.DeleteGroup(a.Context(), groupA) },
		"ec2":    func(a account) error { return a.AWS.DeleteTemplate(a.Context(), "absent") },
		"sqs":    func(a account) error { return a.AWS.EnsureQueue(a.Context()) },
		"events": func(a account) error { return a.AWS.DeleteQueue(a.Context()) },
		"sts":    func(a account) error { _, err := a.AWS.KubeToken(a.Context()); return err },
	}
	for service, call := range calls {
		for kind, fault := range map[sandbox.FaultKind]cloud.Fault{
			sandbox.Throttle: cloud.Transient, sandbox.ServerError: cloud.Transient,
			sandbox.LostReply: cloud.Transient, sandbox.AccessDenied: cloud.Denied,
		} {
			t.Run(service+"/"+string(kind), func(t *testing.T) {
				a := newAccount(t, sandbox.Options{Timing: sandbox.Timing{Update: time.Hour}}, sandbox.Spec{Zones: 1, ExternalID: "id-1"})
				var throttles atomic.Int32
				a.Conn = a.provider(cloud.Options{OnCall: func(_, _ string, throttled bool) {
					if throttled {
						throttles.Add(1)
					}
				}}).Connect(a.cluster.Access())
				remove := a.sandbox.Inject(sandbox.Fault{Kind: kind, Service: service})
				requireAWSFault(t, call(a), fault, "")
				require.Equal(t, kind == sandbox.Throttle, throttles.Load() > 0)
				remove()
				require.NoError(t, call(a))
			})
		}
	}
}

func TestAnUnreachableClusterTimesOutAndDelaysNoOther(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	other := sandboxtest.Cluster(t, a.sandbox, sandbox.Spec{Name: "other"})
	a.cluster.Inject(sandbox.Fault{Kind: sandbox.Hang})

	_, err := a.provider(cloud.Options{Timeout: 50 * time.Millisecond}).Connect(a.cluster.Access()).AWS.Cluster(t.Context())
	requireAWSFault(t, err, cloud.Transient, "describe cluster my-rack")

	provider := a.provider(cloud.Options{Timeout: time.Hour})
	ctx, cancel := context.WithCancel(t.Context())
	hung := make(chan error)
	go func() {
		_, err := provider.Connect(a.cluster.Access()).AWS.Groups(ctx)
		hung <- err
	}()
	a.until(func() bool { return a.sandbox.Calls()["eks:ListNodegroups"] == 1 })
	_, err = provider.Connect(other.Access()).AWS.Groups(t.Context())
	require.NoError(t, err)
	cancel()
	requireAWSFault(t, <-hung, cloud.Transient, "canceled")
}

func TestCallsArePacedByAccountAndRegion(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	neighbour := sandboxtest.Cluster(t, a.sandbox, sandbox.Spec{Name: "neighbour"})
	abroad := sandboxtest.Cluster(t, a.sandbox, sandbox.Spec{Name: "abroad", Region: "eu-west-1"})
	stranger := sandboxtest.Cluster(t, a.sandbox, sandbox.Spec{Name: "stranger", Account: "210987654321"})
	provider := a.provider(cloud.Options{CallsPerSecond: 1.0 / 3600})
	describe := func(ctx context.Context, c *sandbox.Cluster) error {
		_, err := provider.Connect(c.Access()).AWS.Cluster(ctx)
		return err
	}
	require.NoError(t, describe(t.Context(), a.cluster))
	require.NoError(t, describe(t.Context(), abroad))
	_, err := provider.Connect(stranger.Access()).AWS.KubeToken(t.Context())
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	requireAWSFault(t, describe(ctx, neighbour), cloud.Transient, "canceled")
	require.Equal(t, map[string]int{"eks:DescribeCluster": 2, "sts:AssumeRole": 1}, a.sandbox.Calls())
}

func TestAuthModeMovesOneStepOneWay(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	_, err := a.AWS.SetAuthMode(t.Context(), rack.AuthAPI, uuid.NewString())
	requireAWSFault(t, err, cloud.Refused, "Unsupported authentication mode update from CONFIG_MAP to API")

	token := uuid.NewString()
	started, err := a.AWS.SetAuthMode(t.Context(), rack.AuthAPIAndConfigMap, token)
	require.NoError(t, err)
	ended, err := a.AWS.Update(t.Context(), "", started.ID)
	require.NoError(t, err)
	require.Equal(t, rack.UpdateSuccessful, ended.Status)
	info, err := a.AWS.Cluster(t.Context())
	require.NoError(t, err)
	require.Equal(t, rack.AuthAPIAndConfigMap, info.AuthMode)

	replayed, err := a.AWS.SetAuthMode(t.Context(), rack.AuthAPIAndConfigMap, token)
	require.NoError(t, err)
	require.Equal(t, started.ID, replayed.ID)
	_, err = a.AWS.SetAuthMode(t.Context(), rack.AuthAPIAndConfigMap, uuid.NewString())
	requireAWSFault(t, err, cloud.Refused, "from API_AND_CONFIG_MAP to API_AND_CONFIG_MAP")
}

func TestKubeTokensAreRenewed(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{ExternalID: "id-1"})
	old, err := a.AWS.KubeToken(t.Context())
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(old, "k8s-aws-v1."))
	require.Len(t, a.nodes(groupA), 1)

	a.sandbox.ExpireTokens()
	require.Len(t, a.nodes(groupA), 1)
	renewed, err := a.AWS.KubeToken(t.Context())
	require.NoError(t, err)
	require.NotEqual(t, old, renewed)
}

func TestInstanceTypesAreFetchedOnceForAnAccountAndRegion(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	provider := a.provider(cloud.Options{CallsPerSecond: 1e6})
	types := func(cluster string) ([]rack.InstanceType, error) {
		return provider.Connect(rack.Access{Region: sandbox.DefaultRegion, Cluster: cluster}).AWS.InstanceTypes(t.Context())
	}
	remove := a.sandbox.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "DescribeAvailabilityZones"})
	_, err := types("a")
	requireAWSFault(t, err, cloud.Denied, "ec2:DescribeAvailabilityZones")
	remove()

	var callers sync.WaitGroup
	for _, cluster := range []string{"a", "b", "c", "d"} {
		callers.Go(func() { _, _ = types(cluster) })
	}
	callers.Wait()
	list, err := types("e")
	require.NoError(t, err)
	require.Equal(t, sandbox.InstanceTypes(sandbox.DefaultRegion), list)
	require.Equal(t, 2, a.sandbox.Calls()["ec2:DescribeAvailabilityZones"], "the refusal, and one fetch")
}

func TestGroupQuotaFallsBackOnlyWhenItCannotBeRead(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	a.cluster.SetGroupQuota(50)
	quota, err := a.AWS.GroupQuota(t.Context())
	require.NoError(t, err)
	require.Equal(t, 50, quota)

	remove := a.sandbox.Inject(sandbox.Fault{Kind: sandbox.Throttle})
	_, err = a.AWS.GroupQuota(t.Context())
	requireAWSFault(t, err, cloud.Transient, "Rate exceeded")
	remove()

	a.sandbox.Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	quota, err = a.AWS.GroupQuota(t.Context())
	require.NoError(t, err)
	require.Equal(t, 30, quota)
}
