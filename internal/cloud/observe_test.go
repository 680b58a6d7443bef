package cloud

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

func TestObserveKarpenter(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		observe := func(scope rack.Scope) rack.Cluster {
			c, err := Observe(r.ctx, Conn{AWS: r.aws, Kube: r.kube}, scope)
			r.ok(err)
			return c
		}
		bare := observe(rack.Scope{Karpenter: true})
		require.Len(r, bare.Nodes, 2)
		require.Equal(r, rack.Cluster{Time: bare.Time, Nodes: bare.Nodes}, bare)

		class, pool := r.workloadPool()
		r.ok(r.sim.InstallAutoscaler())
		r.ok(r.sim.InstallKarpenter([]rack.Object{class, pool}))
		r.ok(r.sim.InstallSystemWorkloads())
		r.ok(r.sim.RemoveCRD(rack.KindNodeOverlay))
		c := observe(rack.Scope{Karpenter: true, Workloads: true, AuthMode: true})
		require.Equal(r, rack.AuthAPI, c.AuthMode)
		require.Equal(r, []rack.Kind{rack.KindNodeClass, rack.KindNodePool}, c.KarpenterKinds)
		require.Equal(r, []rack.Object{r.live(class), r.live(pool)}, c.Objects)
		require.True(r, c.Controller.RolledOut)
		require.Contains(r, c.Controller.Containers[0].Env["FEATURE_GATES"], "NodeOverlay=false")
		require.Equal(r, k8s.AutoscalerName, c.Autoscaler.Name)
		require.Len(r, c.Workloads, 5)
		require.Len(r, c.Pods, 9)
		require.Equal(r, 1, c.DisruptionBudgets[0].Allowed)
	})
}

// templatedGroups has a group with a template, one whose template fails to be read, and one with none.
type templatedGroups struct {
	AWS
	fault Fault
}

func (templatedGroups) Groups(context.Context) ([]rack.NodeGroup, error) {
	return []rack.NodeGroup{{Template: &rack.Template{ID: "good"}}, {Template: &rack.Template{ID: "bad"}}, {}}, nil
}

func (a templatedGroups) Template(_ context.Context, ref rack.Template) (rack.Template, error) {
	if ref.ID == "bad" {
		return rack.Template{}, &Error{Fault: a.fault, Op: "read template"}
	}
	ref.Disk = 50
	return ref, nil
}

func TestObserveTemplates(t *testing.T) {
	t.Parallel()
	r := newKubeRig(t, kubesim.Options{})
	scope := rack.Scope{Groups: true, Templates: true}
	c, err := Observe(r.ctx, Conn{AWS: templatedGroups{fault: NotFound}, Kube: r.kube}, scope)
	r.ok(err)
	require.Equal(t, []rack.NodeGroup{{Template: &rack.Template{ID: "good", Disk: 50}}, {Template: &rack.Template{ID: "bad"}}, {}}, c.Groups)
	require.Len(t, c.Nodes, 2)

	_, err = Observe(r.ctx, Conn{AWS: templatedGroups{fault: Denied}, Kube: r.kube}, scope)
	r.fails(err, Denied, "read template")
}

func TestObserveNothingCallsNothing(t *testing.T) {
	t.Parallel()
	_, err := Observe(t.Context(), Conn{}, rack.Scope{})
	require.NoError(t, err)
}
