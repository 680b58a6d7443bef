package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func TestARevertToBeforeTheFirstImportChangesNoPool(t *testing.T) {
	w := karpenterWorld(t, "karpenter_node_expiry=168h", pools+`[
		{"name":"gpu","ami_id":"ami-0123456789abcdef0","volume_iops":4000,"node_expiry":"720h"},
		{"name":"batch","node_expiry":"720h","ec2NodeClass":{"userData":"echo"}}]`)
	w.rack.Values[params.ExtraPools.Name] = `[{"name":"gpu"},{"name":"batch"}]`
	w.rack.Unmanaged = []string{params.PoolEntryDefaults, params.PoolIOPS.Name, params.NodeVolumeIOPS.Name}
	require.Empty(t, plan.Drift(w.rack, w.cluster).Differences)
	revert := rack.Request{Kind: rack.KindRevert, Target: w.rack.With()}
	require.Empty(t, w.plan(revert).Changes)

	w.rack.Settings = w.imported()
	p := w.plan(revert)
	require.Empty(t, p.Blockers)
	require.Empty(t, outline(p))
	resolved, err := plan.Resolve(w.rack, revert)
	require.NoError(t, err)
	require.Len(t, resolved.Notices, 2)
	require.Regexp(t, "ami_id.*volume_iops of pool gpu", resolved.Notices[0])

	// What rackd did manage then goes back.
	w.rack.Settings = w.input(setting(pools + `[{"name":"gpu","ami_id":"ami-0123456789abcdef0","cpu_limit":7}]`)).After
	require.JSONEq(t, `[{"name":"gpu","ami_id":"ami-0123456789abcdef0","node_expiry":"720h"},{"name":"batch","node_expiry":"720h"}]`,
		w.input(revert).After.Values[params.ExtraPools.Name])
}

func TestAPlanSaysWhichValuesWereUnmanaged(t *testing.T) {
	w := classicWorld(t)
	w.rack.Unmanaged = []string{params.KeyPair.Name}
	require.Equal(t, []rack.Change{{Param: "key_pair_name", New: new("ops"), WasUnmanaged: true}, {Param: "node_disk", New: new("50")}},
		w.set("key_pair_name=ops", "node_disk=50").Changes)
}

func TestAConvoxCommandWarnsOfPoolsThatWereNeverImported(t *testing.T) {
	w := ownedByConvox(karpenterWorld(t, pools+`[{"name":"gpu"}]`))
	_, warnings := plan.ConvoxCommand(w.rack)
	require.Empty(t, warnings)

	w.rack.Unmanaged = []string{params.PoolEntryDefaults}
	_, warnings = plan.ConvoxCommand(w.rack)
	require.Equal(t, []string{"import_first"}, codes(warnings))
	require.Contains(t, codes(w.set(pools+`[{"name":"gpu","cpu_limit":8}]`).Warnings), "import_first")
	require.NotContains(t, codes(w.set("karpenter_cpu_limit=8").Warnings), "import_first")
}
