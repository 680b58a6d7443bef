package doctor_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/doctor"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/realcluster"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

type fixture struct {
	*testing.T
	sandbox *sandbox.Sandbox
	cluster *sandbox.Cluster
	conn    cloud.Conn
	rack    rack.Rack
}

func newFixture(t *testing.T, spec sandbox.Spec) *fixture {
	t.Helper()
	t.Parallel()
	spec.Name, spec.Account, spec.ExternalID = "my-rack", "111122223333", "a-secret"
	s := sandboxtest.Start(t, sandbox.Options{})
	p := connect(t, s, sandboxtest.Cluster(t, s, spec))
	if spec.Karpenter {
		p.rack.Values = rack.Values{"karpenter_auth_mode": "true", "karpenter_enabled": "true"}
	}
	return p
}

func connect(t *testing.T, s *sandbox.Sandbox, cluster *sandbox.Cluster) *fixture {
	conn := cloud.NewProvider(s.AWSConfig(), cloud.Options{CallsPerSecond: 1e6}).Connect(cluster.Access())
	return &fixture{t, s, cluster, conn, rack.Rack{Name: "my-rack", Access: cluster.Access(), Owner: rack.OwnerRackd, Settings: rack.Settings{Values: rack.Values{}}}}
}

type results map[string]rack.Check

// run also requires what holds for every run: no write, no secret, and a remedy for each failure.
func (p *fixture) run() results {
	p.Helper()
	p.sandbox.ResetLog()
	all := results{}
	for _, check := range doctor.Run(p.Context(), p.conn, p.rack) {
		require.NotContains(p, all, check.Name)
		require.NotEmpty(p, check.Message, check.Name)
		require.NotContains(p, check.Message+check.Remedy, "a-secret")
		require.False(p, check.Status == rack.CheckFailed && check.Remedy == "", "%s has no remedy", check.Name)
		all[check.Name] = check
	}
	require.Empty(p, p.sandbox.Writes())
	return all
}

func (r results) with(status rack.CheckStatus) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(name string) bool { return r[name].Status != status })
}

// makeEverythingTriable adds a queue and a launch template of rackd's own.
func (p *fixture) makeEverythingTriable() {
	require.NoError(p, p.conn.AWS.EnsureQueue(p.Context()))
	groups, err := p.conn.AWS.Groups(p.Context())
	require.NoError(p, err)
	_, err = p.conn.AWS.CopyTemplate(p.Context(), *groups[0].Template, rack.Template{Name: "my-rack-copy"}, "")
	require.NoError(p, err)
}

func TestOnlyWhatCannotBeTriedIsUnknown(t *testing.T) {
	p := newFixture(t, sandbox.Spec{Karpenter: true, Workloads: true})
	fresh := p.run()
	require.Empty(t, fresh.with(rack.CheckFailed))
	require.Subset(t, fresh.with(rack.CheckUnknown), []string{"aws:ec2:DeleteLaunchTemplate", "aws:sqs:GetQueueUrl", "aws:sqs:ListQueueTags"})

	p.makeEverythingTriable()
	templates := p.cluster.Templates()
	all := p.run()
	require.Equal(t, templates, p.cluster.Templates())
	require.Empty(t, all.with(rack.CheckFailed))
	for name, check := range all {
		parts := strings.Split(name, ":")
		isRead := slices.ContainsFunc([]string{"Describe", "Get", "List"}, func(verb string) bool { return strings.HasPrefix(parts[len(parts)-1], verb) })
		untriable := parts[0] == "aws" && parts[1] != "ec2" && !isRead
		require.Equal(t, untriable, check.Status == rack.CheckUnknown, "%s: %s", name, check.Message)
	}
}

func TestEachDeniedPermissionFailsItsOwnCheck(t *testing.T) {
	p := newFixture(t, sandbox.Spec{})
	p.makeEverythingTriable()
	tried := 0
	for _, name := range p.run().with(rack.CheckOK) {
		fault, want := sandbox.Fault{Kind: sandbox.AccessDenied}, []string{name}
		if action, ok := strings.CutPrefix(name, "aws:"); ok {
			fault.Service, fault.Op, _ = strings.Cut(action, ":")
		} else if request, ok := strings.CutPrefix(name, "kubernetes:"); ok {
			words := append(strings.Fields(request), "")
			fault.Service, fault.Op, fault.Group = sandbox.Kubernetes, words[0]+" "+words[1], words[2]
		} else {
			continue
		}
		if name == "aws:eks:DescribeCluster" {
			want = append(want, "cluster")
		}
		remove := p.sandbox.Inject(fault)
		denied := p.run()
		require.Equal(t, want, denied.with(rack.CheckFailed))
		require.Regexp(t, `rackd needs it for \w`, denied[name].Message)
		remove()
		tried++
	}
	require.Greater(t, tried, 50)
}

type notAnAPIServer struct{ cloud.Kube }

func (notAnAPIServer) Allowed(context.Context, authorizationv1.ResourceAttributes) (bool, error) {
	return false, &cloud.Error{Fault: cloud.NotFound, Op: "review access", Message: "404 page not found"}
}

func TestNothingIsOKBeyondWhatCannotBeReached(t *testing.T) {
	for name, c := range map[string]struct {
		harm           func(*fixture)
		failed, remedy string
		unknown        string // the prefix of the checks that depend on it
	}{
		"the trust policy has changed": {
			func(p *fixture) { p.sandbox.AddRole(p.rack.RoleARN, "another") }, "role", "role-trust.json", "",
		},
		"the cluster is another": {
			func(p *fixture) { p.rack.ClusterARN = "arn:aws:eks:us-east-2:999999999999:cluster/my-rack" }, "cluster", "its account", "k",
		},
		"the endpoint does not answer": {
			func(p *fixture) {
				p.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Service: sandbox.Kubernetes})
			}, "endpoint", "a route", "k",
		},
		"the token is refused": {
			func(p *fixture) { p.sandbox.SetTiming(sandbox.Timing{TokenLife: time.Nanosecond}) }, "endpoint", "access entry", "k",
		},
		"EC2 is failing": {
			func(p *fixture) { p.sandbox.Inject(sandbox.Fault{Kind: sandbox.ServerError, Service: "ec2"}) }, "", "", "aws:ec2:",
		},
		"access reviews are refused": {
			func(p *fixture) {
				p.cluster.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "create selfsubjectaccessreviews"})
			}, "", "", "kubernetes:",
		},
		"something else answers at the endpoint": {
			func(p *fixture) { p.conn.Kube = notAnAPIServer{p.conn.Kube} }, "", "", "endpoint",
		},
		"the policy is the first release's": {
			func(p *fixture) {
				p.sandbox.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Group: "my-rack-karpenter-nodes"})
			}, "", "", "karpenter:node-role",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newFixture(t, sandbox.Spec{Karpenter: true})
			before := p.run() // which fills every cache
			c.harm(p)
			after := p.run()
			require.ElementsMatch(t, slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
			require.Equal(t, c.failed, strings.Join(after.with(rack.CheckFailed), ", "))
			require.Contains(t, after[c.failed].Remedy, c.remedy)
			for name, check := range after {
				if name != c.failed && strings.HasPrefix(name, c.unknown) {
					require.Equal(t, rack.CheckUnknown, check.Status, name)
				}
			}
		})
	}
}

func TestKarpentersPrerequisites(t *testing.T) {
	ready := sandbox.Spec{KarpenterInstalled: true, AuthMode: true, Workloads: true}
	missing := func(op string) func(*fixture) {
		return func(p *fixture) { p.cluster.Inject(sandbox.Fault{Kind: sandbox.Missing, Op: op}) }
	}
	for name, c := range map[string]struct {
		spec            sandbox.Spec
		harm            func(*fixture)
		failed, unknown string
	}{
		"ready":                      {spec: ready},
		"not used":                   {unknown: "karpenter"},
		"left to Convox":             {ready, func(p *fixture) { p.rack.Owner = rack.OwnerConvox }, "", "karpenter"},
		"only begun":                 {sandbox.Spec{AuthMode: true}, func(p *fixture) { p.rack.Values["karpenter_auth_mode"] = "true" }, "controller crds", "coredns"},
		"no access entries":          {sandbox.Spec{KarpenterInstalled: true, Workloads: true}, nil, "", "access-entry"},
		"nodes joined with no entry": {sandbox.Spec{Karpenter: true, Workloads: true}, missing("DescribeAccessEntry"), "", "access-entry"},
		"no role":                    {ready, missing("GetRole"), "access-entry node-role", ""},
		"no access entry":            {ready, missing("DescribeAccessEntry"), "access-entry", ""},
		"no subnet tags":             {ready, missing("DescribeSubnets"), "subnet-tags", ""},
		"no group tags":              {ready, missing("DescribeSecurityGroups"), "security-group-tags", ""},
		"an intolerant controller": {ready, func(p *fixture) {
			require.NoError(p, p.cluster.Kube.RemoveControllerToleration())
		}, "controller", ""},
		"an intolerant CoreDNS": {ready, func(p *fixture) {
			require.NoError(p, p.cluster.Kube.EditDeployment(k8s.SystemNamespace, "coredns", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Tolerations = nil }))
		}, "coredns", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newFixture(t, c.spec)
			if c.harm != nil {
				c.harm(p)
			}
			all := p.run()
			maps.DeleteFunc(all, func(name string, _ rack.Check) bool { return !strings.HasPrefix(name, "karpenter") })
			require.NotEmpty(t, all)
			for status, want := range map[rack.CheckStatus]string{rack.CheckFailed: c.failed, rack.CheckUnknown: c.unknown} {
				require.Equal(t, want, strings.ReplaceAll(strings.Join(all.with(status), " "), "karpenter:", ""), status)
			}
		})
	}
}

func TestARealAPIServerShowsTheRightsThatWereRemoved(t *testing.T) {
	t.Parallel()
	s := sandboxtest.Start(t, sandbox.Options{})
	cluster := realcluster.Start(t, s, sandbox.Spec{Name: "my-rack"})
	p := connect(t, s, cluster.Cluster)
	all := p.run()
	require.Empty(t, all.with(rack.CheckFailed))
	for _, name := range all.with(rack.CheckUnknown) {
		require.NotContains(t, name, "kubernetes:")
	}

	rbac := cluster.Client.RbacV1()
	clusterRole, err := rbac.ClusterRoles().Get(t.Context(), "rackd", metav1.GetOptions{})
	require.NoError(t, err)
	clusterRole.Rules = slices.DeleteFunc(clusterRole.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods/eviction") })
	_, err = rbac.ClusterRoles().Update(t.Context(), clusterRole, metav1.UpdateOptions{})
	require.NoError(t, err)
	role, err := rbac.Roles(k8s.SystemNamespace).Get(t.Context(), "rackd", metav1.GetOptions{})
	require.NoError(t, err)
	role.Rules = append(role.Rules, *role.Rules[0].DeepCopy())
	role.Rules[0].Verbs, role.Rules[1].ResourceNames = []string{"get"}, []string{k8s.AutoscalerName}
	_, err = rbac.Roles(k8s.SystemNamespace).Update(t.Context(), role, metav1.UpdateOptions{})
	require.NoError(t, err)

	want := []string{"kubernetes:create pods/eviction", "kubernetes:patch deployments kube-system/karpenter"}
	for deadline := time.Now().Add(time.Minute); !slices.Equal(want, all.with(rack.CheckFailed)) && time.Now().Before(deadline); {
		all = p.run() // the authoriser learns of an edit a moment later
	}
	require.Equal(t, want, all.with(rack.CheckFailed))
}
