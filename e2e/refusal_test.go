package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestBadCountsAreRefused(t *testing.T) {
	t.Parallel()
	r := racktest.New(t).AddRack(karpenterRack)
	const outOfRange = "karpenter_system_node_min_count_per_az must be an integer from 1 to 100"
	for value, message := range map[string]string{
		"0": outOfRange, "101": outOfRange, "1.5": outOfRange, "abc": outOfRange,
		"": "param 'karpenter_system_node_min_count_per_az' requires an explicit value (omit to keep current)",
	} {
		refusal := r.Refused(client.CodeInvalid, perZoneParam+"="+value)
		require.Equal(t, 422, refusal.Status)
		require.Equal(t, []client.InvalidValue{{Param: perZoneParam, Message: message}}, refusal.Errors, "value %q", value)
	}
	requireUntouched(t, r)
}

func TestOlderRackRefusesTheCount(t *testing.T) {
	t.Parallel()
	r := racktest.New(t).AddRackAt("3.25.6", sandbox.Spec{Karpenter: true, OldLimits: true})
	refusal := r.Refused(client.CodeInvalid, perZone(2))
	for _, named := range []string{perZoneParam, "3.25.7", "3.25.6"} {
		require.Contains(t, refusal.Detail, named)
	}
	requireUntouched(t, r)
}

func TestThreeHundredNodesNeedConfirmation(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	require.True(t, r.Plan(perZone(100)).NeedsConfirmation)
	refusal := r.Refused(client.CodeConfirmationRequired, perZone(100))
	require.Equal(t, 409, refusal.Status)
	require.Contains(t, refusal.Detail, "300")
	require.Len(t, refusal.Risks, 1)
	require.Equal(t, [2]int{3, 300}, [2]int{refusal.Risks[0].From, refusal.Risks[0].To})
	requireUntouched(t, r)

	r.Change(perZone(100))
	require.Equal(t, 300, readyNodes(r))
}
