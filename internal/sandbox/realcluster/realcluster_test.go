package realcluster_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
	"github.com/rackd/rackd/internal/sandbox/realcluster"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

// recorder keeps the errors that would fail a test.
type recorder struct {
	testing.TB
	mu     sync.Mutex
	errors []string
}

func (r *recorder) Error(args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errors = append(r.errors, fmt.Sprint(args...))
}

func TestDenialsBrokenBudgetsAndOutagesAreNoticed(t *testing.T) {
	kubetest.SkipIfShort(t)
	t.Parallel()
	failures := &recorder{TB: t}
	t.Cleanup(func() {
		require.Len(t, failures.errors, 2)
		require.Contains(t, failures.errors[0], "rackd got 403 for GET /api/v1/secrets")
		require.Contains(t, failures.errors[1], "disruption budget default/web needs 1 Ready pods, and had 0")
	})
	s := sandboxtest.Start(t, sandbox.Options{})
	c := realcluster.Start(failures, s, sandbox.Spec{Name: "my-rack", Zones: 1})

	asRackd := clientOfRackd(t, s, c)
	_, err := asRackd.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var status int
	asRackd.CoreV1().RESTClient().Get().Resource("secrets").Do(t.Context()).StatusCode(&status)
	require.Equal(t, http.StatusForbidden, status)

	web, retired := realcluster.Workload{Kind: "Deployment", Namespace: "default", Name: "web"}, realcluster.Workload{Kind: "Deployment", Namespace: "default", Name: "retired"}
	require.NoError(t, c.Kube.PutWorkload(kubesim.Workload{Name: web.Name, Replicas: 2}))
	require.NoError(t, c.Kube.PutWorkload(kubesim.Workload{Name: retired.Name, Replicas: 1}))
	require.NoError(t, c.Kube.PutBudget(kubesim.Budget{Name: web.Name, MaxUnavailable: "1"}))
	racktest.Until(t, "the pods to be Ready, and the budget to know it", func() bool {
		budget, err := c.Client.PolicyV1().PodDisruptionBudgets("default").Get(t.Context(), web.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return budget.Status.DisruptionsAllowed == 1 && len(c.ReadyOn(web)) == 2 && len(c.ReadyOn(retired)) == 1
	})

	require.NoError(t, c.Kube.RemoveWorkload(kubesim.Workload{Name: retired.Name}))
	racktest.Until(t, "the removed workload's pod to go", func() bool { return len(c.ReadyOn(retired)) == 0 })
	require.Empty(t, c.Outages())

	require.NoError(t, c.Edit(c.Groups()[0].Name, rack.GroupUpdate{Min: new(0), Desired: new(0)}))
	racktest.Until(t, "the pods to go with their node", func() bool { return len(c.ReadyOn(web)) == 0 })
	require.Len(t, c.Outages(), 1)
	require.Equal(t, web, c.Outages()[0].Workload)
}

func clientOfRackd(t *testing.T, s *sandbox.Sandbox, c *realcluster.Cluster) kubernetes.Interface {
	aws := cloud.NewProvider(s.AWSConfig(), cloud.Options{}).Connect(c.Access()).AWS
	info, err := aws.Cluster(t.Context())
	require.NoError(t, err)
	token, err := aws.KubeToken(t.Context())
	require.NoError(t, err)
	client, err := kubernetes.NewForConfig(&rest.Config{Host: info.Endpoint, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: info.CA}})
	require.NoError(t, err)
	return client
}
