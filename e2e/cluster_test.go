package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

// scene is one rack in an installation of its own.
type scene struct {
	*racktest.Rack
	t   *testing.T
	env *racktest.Env
}

func newScene(t *testing.T, spec sandbox.Spec) scene {
	env := racktest.New(t)
	return scene{env.AddRack(spec), t, env}
}

// onSandbox runs a test against the sandbox's own Kubernetes.
func onSandbox(t *testing.T, spec sandbox.Spec) scene {
	t.Parallel()
	return newScene(t, spec)
}

// onBothServers runs a test against the sandbox's Kubernetes and against a real kube-apiserver.
func onBothServers(t *testing.T, spec sandbox.Spec, test func(t *testing.T, s scene)) {
	t.Parallel()
	t.Run("sandbox", func(t *testing.T) { test(t, onSandbox(t, spec)) })
	t.Run("kube-apiserver", func(t *testing.T) {
		t.Parallel()
		spec := spec
		spec.Real = kubetest.Server(t)
		test(t, newScene(t, spec))
	})
}

// rolledBack requires that the apply rolls back with that code, and returns its error message.
func (s scene) rolledBack(apply client.Apply, code rack.FailureCode) string {
	s.t.Helper()
	ended := s.env.Expect(apply, client.StatusRolledBack)
	require.EqualValues(s.t, code, ended.Error.Code, ended.Error.Message)
	return ended.Error.Message
}

// blocked requires that the change is rolled back before any write, and returns why.
func (s scene) blocked(params ...string) string {
	s.t.Helper()
	values, writes := s.Params(), len(s.Writes())
	message := s.rolledBack(s.SetConfirmed(params...), rack.FailureBlocked)
	require.Equal(s.t, values, s.Params())
	require.Len(s.t, s.Writes(), writes)
	return message
}

func (s scene) awaitEvent(apply client.Apply, text string) {
	s.t.Helper()
	racktest.Until(s.t, "an event with "+text, func() bool {
		ended := s.env.Refresh(apply).FinishedAt != nil
		story := s.env.Story(apply)
		require.False(s.t, ended && !strings.Contains(story, text), story)
		return strings.Contains(story, text)
	})
}

func (s scene) groupNames() []string {
	var names []string
	for _, group := range s.Groups() {
		names = append(names, group.Name)
	}
	return names
}

func (s scene) objectNames(kind rack.Kind) []string {
	objects, err := s.Kube.Objects(kind)
	require.NoError(s.t, err)
	var names []string
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names
}

func (s scene) object(kind rack.Kind, name string) rack.Object {
	object, err := s.Kube.Object(kind, name)
	require.NoError(s.t, err)
	return object
}

func (s scene) deployment(name string) k8s.Workload {
	deployment, err := s.Kube.Deployment(k8s.SystemNamespace, name)
	require.NoError(s.t, err)
	return deployment
}

func (s scene) controllerEnv(name string) string {
	return s.deployment(k8s.ControllerName).Container("controller").Env[name]
}

// order is the cluster's effective writes as "OP TARGET", without repeats.
func (s scene) order() []string {
	var writes []string
	for _, write := range s.Writes() {
		if write.Effective {
			writes = append(writes, write.Op+" "+write.Target)
		}
	}
	return slices.Compact(writes)
}

// requireOrder requires that a write containing each text comes after one containing the text before it.
func (s scene) requireOrder(texts ...string) {
	s.t.Helper()
	rest := s.order()
	for _, text := range texts {
		i := slices.IndexFunc(rest, func(write string) bool { return strings.Contains(write, text) })
		require.GreaterOrEqual(s.t, i, 0, "no %q in its place among %q", text, s.order())
		rest = rest[i+1:]
	}
}

// requireSound holds after any apply that ended well, forwards or back.
func (s scene) requireSound() {
	s.t.Helper()
	require.Empty(s.t, s.Drift().Differences)
	s.RequireNeverLowered()
	for _, write := range s.Writes("DeleteNodegroup") {
		require.Empty(s.t, write.Pods, "pods on %s when it was deleted", write.Target)
	}
	for _, deletion := range s.Kube.PoolDeletions() {
		require.Empty(s.t, deletion.Pods, "pods on %s when its pool was deleted", deletion.Node)
	}
	nodes, err := s.Kube.Nodes()
	require.NoError(s.t, err)
	for _, node := range nodes {
		require.False(s.t, node.Closed() && (node.Pool() != "" || slices.Contains(s.groupNames(), node.Group())), "%s is cordoned or tainted", node.Name)
		require.NotContains(s.t, node.Labels, corev1.LabelNodeExcludeBalancers, node.Name)
	}
	for name := range s.Templates() {
		if !strings.HasPrefix(name, "terraform-") {
			require.Contains(s.t, s.groupNames(), name, "a template outlived its group")
		}
	}
}
