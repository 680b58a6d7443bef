package steps

import (
	"context"
	"maps"
	"regexp"
	"strings"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// EditDeployment edits the Karpenter controller or Cluster Autoscaler, and waits for the rollout.
type EditDeployment struct {
	Edit    k8s.DeploymentEdit `json:"edit"`
	Restore k8s.DeploymentEdit `json:"restore"`
	// Gate sets the NodeOverlay feature gate, and the undo sets its opposite. It is merged into
	// the live gates at the time of the write, so that the other gates stay as they are.
	Gate *bool `json:"gate,omitempty"`
	// Available, if not zero, is how many replicas make the rollout good enough: a Deployment that
	// was short of replicas before the edit need not be whole after it.
	Available int `json:"available,omitempty"`
}

func init() { Register[EditDeployment, NoState]() }

// Kind names the step.
func (EditDeployment) Kind() rack.StepKind { return "edit_deployment" }

func (e EditDeployment) Do(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	edit, err := t.withScalingGroups(ctx, e.Edit)
	if err != nil {
		return false, err
	}
	return true, e.edit(ctx, t, edit)
}

// PendingScalingGroup stands for the Auto Scaling group of a node group that an earlier step
// creates. EditDeployment puts the real name in its place, in a command line or an annotation.
func PendingScalingGroup(group string) string { return "{scaling-group-of-" + group + "}" }

var pendingScalingGroup = regexp.MustCompile(`\{scaling-group-of-([\w-]+)\}`)

// withScalingGroups replaces each PendingScalingGroup in the edit.
func (t *Turn) withScalingGroups(ctx context.Context, edit k8s.DeploymentEdit) (k8s.DeploymentEdit, error) {
	text := string(encode(edit))
	for {
		pending := pendingScalingGroup.FindStringSubmatch(text)
		if pending == nil {
			var resolved k8s.DeploymentEdit
			err := decode([]byte(text), &resolved)
			return resolved, err
		}
		group, err := t.AWS.Group(ctx, pending[1])
		if err != nil {
			return edit, err
		}
		if len(group.AutoScalingGroups) == 0 {
			return edit, fail(rack.FailureNotReady, "node group %s has no Auto Scaling group for Deployment %s to scale", group.Name, t.Step.Target)
		}
		text = strings.ReplaceAll(text, pending[0], group.AutoScalingGroups[0])
	}
}

func (e EditDeployment) Check(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	live, err := t.Kube.Deployment(ctx, k8s.SystemNamespace, t.Step.Target)
	switch enough := e.Available; {
	case err != nil:
		return false, err
	case live.RolledOut || live.Updated && enough > 0 && live.Available >= enough:
		return true, nil
	case live.Stalled != "":
		return false, fail(rack.FailureNotReady, "Deployment %s/%s did not roll out: %s", live.Namespace, live.Name, live.Stalled)
	}
	return t.wait("waiting for Deployment %s/%s to roll out", live.Namespace, live.Name)
}

// Undo does not wait for the rollout, which may be what failed.
func (e EditDeployment) Undo(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	restore, err := t.withScalingGroups(ctx, e.Restore)
	if err != nil {
		return false, err
	}
	return true, cloud.IgnoreMissing(e.edit(ctx, t, restore))
}

// edit can be repeated: it sets values, and setting them again restarts nothing.
func (e EditDeployment) edit(ctx context.Context, t *Turn, edit k8s.DeploymentEdit) error {
	if gate := e.Gate; gate != nil {
		live, err := t.Kube.Deployment(ctx, k8s.SystemNamespace, t.Step.Target)
		if err != nil {
			return err
		}
		gates := live.Container(edit.Container).Env[k8s.EnvFeatureGates]
		if on := *gate != t.undoing(); karpenter.GateOn(gates) != on {
			env := map[string]*string{k8s.EnvFeatureGates: new(karpenter.WithGate(gates, on))}
			maps.Copy(env, edit.Env)
			edit.Env = env
		}
		if len(edit.Env) == 0 {
			return nil
		}
	}
	return t.write(ctx, func() error { return t.Kube.EditDeployment(ctx, k8s.SystemNamespace, t.Step.Target, edit) })
}
