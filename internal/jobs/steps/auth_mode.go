package steps

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
)

// SetAuthMode moves the cluster to API_AND_CONFIG_MAP, from which EKS has no way back.
type SetAuthMode struct{}

func init() { Register[SetAuthMode, NoState]() }

// Kind names the step.
func (SetAuthMode) Kind() rack.StepKind { return "set_auth_mode" }

func (SetAuthMode) Do(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	// EKS refuses the mode that the cluster already has, so read it first.
	cluster, err := t.AWS.Cluster(ctx)
	switch {
	case err != nil:
		return false, err
	case cluster.AuthMode.AllowsAccessEntries():
		t.journal().Token = ""
		return true, nil
	}
	return true, t.writeOnce(ctx, func(token string) (rack.Update, error) {
		return t.AWS.SetAuthMode(ctx, rack.AuthAPIAndConfigMap, token)
	})
}

func (SetAuthMode) Check(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	t.Step.Detail = "waiting for EKS to finish with cluster " + t.Access.Cluster
	if !t.eksPollDue() {
		return false, nil
	}
	settled, failure, err := t.checkUpdate(ctx, "")
	if failure != nil {
		return false, failure
	}
	return settled, err
}

// Undo only finds out whether the cluster changed.
func (SetAuthMode) Undo(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	t.Step.Detail = "waiting to see whether the authentication mode changed"
	if !t.eksPollDue() {
		return false, nil
	}
	if settled, _, err := t.checkUpdate(ctx, ""); !settled {
		return false, err
	}
	cluster, err := t.AWS.Cluster(ctx)
	if err != nil || !cluster.AuthMode.AllowsAccessEntries() {
		return err == nil && cluster.Status != "UPDATING", err
	}
	t.journal().Kept = true
	t.Step.Leftovers = []rack.Leftover{{
		Kind: "auth_mode", Resource: "cluster/" + t.Access.Cluster,
		Message: "cluster " + t.Access.Cluster + " keeps authentication mode " + string(cluster.AuthMode) +
			", which EKS cannot take back, so karpenter_auth_mode stays true",
	}}
	return true, nil
}
