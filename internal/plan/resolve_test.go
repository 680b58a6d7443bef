package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params/paramstest"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func TestCases(t *testing.T) {
	t.Parallel()
	for _, c := range paramstest.Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			w := worldOf(t, c.Stored)
			request := rack.Request{Kind: rack.KindSet, Params: c.Set}
			if _, err := plan.Resolve(w.rack, request); c.Invalid() {
				require.Equal(t, rack.CodeInvalid, rack.CodeOf(err))
				return
			}
			switch p := w.plan(request); c.Expect {
			case paramstest.Accept:
				require.Empty(t, p.Blockers)
			case paramstest.Reject:
				require.NotEmpty(t, p.Blockers)
			default:
				// Every change of an object may bring these, so they flag nothing in particular.
				require.NotSubset(t, []string{"controller_restart", "rolls_nodes"}, codes(append(p.Warnings, p.Blockers...)), c.Why)
			}
		})
	}
}

func TestRisks(t *testing.T) {
	w := karpenterWorld(t, "build_node_enabled=true")
	require.Empty(t, w.set(perZone+"=17").Risks)
	require.Contains(t, w.set(perZone + "=100").Risks[0].Message, "300 nodes")
	require.Equal(t, []string{"removes_group", "removes_pool"}, riskCodes(w.set("build_node_enabled=false").Risks))
	require.Contains(t, riskCodes(w.set("node_type=t4g.small").Risks), "architecture_change")
}

func TestAConfirmationCoversNoLargerIncrease(t *testing.T) {
	t.Parallel()
	confirmed := []rack.Risk{{Code: "node_increase", From: 100, To: 300}}
	require.Empty(t, plan.Unconfirmed(confirmed, []rack.Risk{{Code: "node_increase", From: 150, To: 300}}))
	require.Len(t, plan.Unconfirmed(confirmed, []rack.Risk{{Code: "node_increase", From: 3, To: 300}}), 1)
	require.Len(t, plan.Unconfirmed(confirmed, []rack.Risk{{Code: "removes_pool"}}), 1)
}

func TestRevertSkipsWhatCannotGoBack(t *testing.T) {
	w := classicWorld(t, "karpenter_auth_mode=true", "node_disk=50")
	w.rack.Version.Patch = 6

	resolved, err := plan.Resolve(w.rack, rack.Request{Kind: rack.KindRevert, Target: rack.Settings{
		Version: rack.Version{Major: 3, Minor: 25, Patch: 7}, Values: pairs(perZone+"=2", "terraform_update_timeout=1h"),
	}})

	require.NoError(t, err)
	require.Equal(t, rack.Settings{Version: w.rack.Version, Values: pairs("karpenter_auth_mode=true", "terraform_update_timeout=1h")}, resolved.After)
	require.Equal(t, []string{
		"not reverting version: the rack stays at 3.25.6; set the version to go to 3.25.7",
		"not reverting karpenter_auth_mode: it only changes one way",
		"not reverting " + perZone + ": version 3.25.6 does not have it",
	}, resolved.Notices)
}
