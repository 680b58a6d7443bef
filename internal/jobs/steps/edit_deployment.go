package steps

import (
	"context"
	"maps"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// editDeployment edits the Karpenter controller or Cluster Autoscaler, and waits for the rollout.
type editDeployment struct{}

func (e editDeployment) do(ctx context.Context, t *Turn) (bool, error) {
	return true, e.edit(ctx, t, t.Step.Deployment.Edit, false)
}

func (editDeployment) check(ctx context.Context, t *Turn) (bool, error) {
	live, err := t.Kube.Deployment(ctx, k8s.SystemNamespace, t.Step.Target)
	switch enough := t.Step.Deployment.Available; {
	case err != nil:
		return false, err
	case live.RolledOut || live.Updated && enough > 0 && live.Available >= enough:
		return true, nil
	case live.Stalled != "":
		return false, fail(rack.FailureNotReady, "Deployment %s/%s did not roll out: %s", live.Namespace, live.Name, live.Stalled)
	}
	return t.wait("waiting for Deployment %s/%s to roll out", live.Namespace, live.Name)
}

// undo does not wait for the rollout, which may be what failed.
func (e editDeployment) undo(ctx context.Context, t *Turn) (bool, error) {
	return true, cloud.IgnoreMissing(e.edit(ctx, t, t.Step.Deployment.Restore, true))
}

// edit can be repeated: it sets values, and setting them again restarts nothing.
func (editDeployment) edit(ctx context.Context, t *Turn, edit k8s.DeploymentEdit, undoing bool) error {
	if gate := t.Step.Deployment.Gate; gate != nil {
		live, err := t.Kube.Deployment(ctx, k8s.SystemNamespace, t.Step.Target)
		if err != nil {
			return err
		}
		gates := live.Container(edit.Container).Env[rack.EnvFeatureGates]
		if on := *gate != undoing; karpenter.GateOn(gates) != on {
			env := map[string]*string{rack.EnvFeatureGates: new(karpenter.WithGate(gates, on))}
			maps.Copy(env, edit.Env)
			edit.Env = env
		}
		if len(edit.Env) == 0 {
			return nil
		}
	}
	return t.write(ctx, func() error { return t.Kube.EditDeployment(ctx, k8s.SystemNamespace, t.Step.Target, edit) })
}
