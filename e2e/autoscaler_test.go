package e2e

import (
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const minimumAboveDesired = "Minimum capacity 2 can't be greater than desired size 1"

// scaleOnce moves a group's desired size as an autoscaler would, just before the first such call about it.
func scaleOnce(t *testing.T, env *racktest.Env, r *racktest.Rack, op, group string, desired int) {
	var once sync.Once
	env.Cloud.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		if call.Op == op && call.Target == group {
			once.Do(func() { assert.NoError(t, r.Scale(group, desired)) })
		}
	}})
}

func TestMinimumAboveDesiredIsRefusedByTheCloudAndNeverSent(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	_, err := eks.NewFromConfig(env.Cloud.AWSConfig()).UpdateNodegroupConfig(t.Context(), &eks.UpdateNodegroupConfigInput{
		ClusterName: new(r.Name()), NodegroupName: &r.Groups()[0].Name,
		ScalingConfig: &types.NodegroupScalingConfig{MinSize: new(int32(2))},
	})
	require.ErrorContains(t, err, "InvalidParameterException: "+minimumAboveDesired)

	env.Cloud.ResetLog()
	r.Change(perZone(2))
	for _, write := range r.Writes() {
		require.Empty(t, write.Error)
	}
}

func TestAutoscalerShrinksAGroupBetweenTheReadAndTheWrite(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, Zones: 1, Desired: 3})
	scaleOnce(t, env, r, updateGroup, r.Groups()[0].Name, 1)

	apply := r.Change(perZone(2))
	writes := r.Writes()
	require.Len(t, writes, 2)
	require.Contains(t, writes[0].Error, minimumAboveDesired)
	require.NotEqual(t, writes[0].Token, writes[1].Token)
	require.Equal(t, []rack.Sizes{{Min: 2, Desired: 2, Max: 100}}, r.Sizes())
	require.Equal(t, raiseNotices(2, r.Groups()...), env.Notices(apply))
	r.RequireNeverLowered()
}

func TestAutoscalerGrowsAGroupAfterThePlan(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, Zones: 1})
	// A busy group holds the write back, so that the plan's numbers are stale by the time it goes through.
	free := r.Inject(sandbox.Fault{Kind: sandbox.Busy})
	apply := r.Set(perZone(2))
	racktest.Until(t, "the first attempt", func() bool { return len(r.Writes()) > 0 })
	require.NoError(t, r.Scale(r.Groups()[0].Name, 7))
	attempts := len(r.Writes())
	racktest.Until(t, "an attempt that follows a fresh read", func() bool { return len(r.Writes()) > attempts+1 })
	free()

	env.Expect(apply, client.StatusSucceeded)
	require.Equal(t, []rack.Sizes{{Min: 2, Desired: 7, Max: 100}}, r.Sizes())
	require.Nil(t, effectiveUpdates(r)[0].Update.Desired)
}

func TestAutoscalerGrowsAGroupWhileItsNodesJoin(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	apply, release := raiseAndHold(t, r, 2)
	require.NoError(t, r.Scale(r.Groups()[0].Name, 6))
	release()

	env.Expect(apply, client.StatusSucceeded)
	require.Equal(t, rack.Sizes{Min: 2, Desired: 6, Max: 100}, r.Sizes()[0])
	r.RequireNeverLowered()
}
