package plan_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func (w *world) imported() rack.Settings {
	w.t.Helper()
	settings, _, err := plan.Import(w.rack, w.cluster)
	require.NoError(w.t, err)
	return settings
}

func TestImportKeepsWhatTheClusterDoesNotContradict(t *testing.T) {
	on := []string{"karpenter_enabled=true", "karpenter_auth_mode=true"}
	for name, words := range map[string][]string{
		"nothing":            nil,
		"a timeout":          {"terraform_update_timeout=3h"},
		"a stated default":   {"node_disk=20", "build_node_enabled=false"},
		"a list of types":    {"node_type=m6i.large,m5.large"},
		"not in force":       {"karpenter_cpu_limit=200", "min_on_demand_count=150", "max_on_demand_count=200", "build_node_type=c6i.large"},
		"one mixed group":    {"high_availability=false", "node_capacity_type=mixed", "min_on_demand_count=2"},
		"user data":          append([]string{`karpenter_config={"ec2NodeClass":{"userData":"echo a"}}`, `additional_karpenter_nodepools_config=[{"name":"a","ec2NodeClass":{"userData":"echo b"}}]`}, on...),
		"a window":           append([]string{"karpenter_disruption_block_schedule=0 9 * * *", "karpenter_disruption_block_duration=8h", "karpenter_node_expiry=24h", `additional_karpenter_nodepools_config=[{"name":"a"}]`}, on...),
		"an idle window":     {"karpenter_disruption_block_schedule=0 9 * * *", "karpenter_disruption_block_duration=8h"},
		"a hidden value":     append([]string{"karpenter_cpu_limit=50", `karpenter_config={"nodePool":{"limits":{"cpu":"200","memory":"400Gi"}}}`}, on...),
		"another way to put": append([]string{`additional_karpenter_nodepools_config=[{"name":"b","cpu_limit":100},{"name":"a"}]`}, on...),
	} {
		t.Run(name, func(t *testing.T) {
			w := classicWorld(t, words...)
			require.Empty(t, w.rack.Diff(w.imported()))

			// The same values stay beside one that has changed.
			want := maps.Clone(w.rack.Values)
			want["node_max_unavailable_percentage"] = "50"
			for i := range w.cluster.Groups {
				w.cluster.Groups[i].MaxUnavailable, w.cluster.Groups[i].MaxUnavailablePercent = 0, 50
			}
			require.Equal(t, want, w.imported().Values)
		})
	}
}

func TestAnImportChangesValuesAndPlansNothing(t *testing.T) {
	w := ownedByConvox(karpenterWorld(t, "node_type=m6i.large", "karpenter_cpu_limit=300"))
	live := maps.Clone(w.rack.Values)
	w.rack.Values, w.rack.Unmanaged = pairs("karpenter_cpu_limit=200", "build_node_enabled=true"), []string{"tags"}
	w.cluster.Convox, w.cluster.ConvoxVersion = true, "3.25.8"

	found := w.imported()
	require.Equal(t, rack.Settings{Version: rack.Version{Major: 3, Minor: 25, Patch: 8}, Values: live}, found)
	request := rack.Request{Kind: rack.KindImport, Target: found, Import: rack.Import{Findings: []rack.Finding{{Code: "not_adopted"}}}}
	in := w.input(request)
	require.Empty(t, in.After.Unmanaged)
	require.Zero(t, plan.Scope(in))
	require.Equal(t, plan.Plan{Effects: rack.Effects{Changes: w.rack.Diff(found), Warnings: request.Import.Findings}}, plan.Build(in, rack.Cluster{}))

	w.rack.Settings = in.After
	require.Empty(t, plan.Drift(w.rack, w.cluster).Differences)
}

func TestImportOfGroupsThatAreMissingOrDisagree(t *testing.T) {
	w := classicWorld(t, "node_disk=50")
	w.cluster.Groups[1].Template.Disk = 80
	settings, findings, err := plan.Import(w.rack, w.cluster)
	require.NoError(t, err)
	require.Equal(t, w.rack.Values, settings.Values)
	require.Regexp(t, "disagree on node_disk.*keeps its value", message(t, findings, "not_adopted"))

	for _, groups := range []int{1, 0} {
		w.cluster.Groups = w.cluster.Groups[:groups]
		_, _, err = plan.Import(w.rack, w.cluster)
		require.ErrorContains(t, err, "reconcile the rack first")
	}
}

func TestARequestTakesOverOnlyWhatItNames(t *testing.T) {
	w := classicWorld(t)
	w.rack.Unmanaged = []string{"imds_tags_enable", "key_pair_name", "tags"}
	request := rack.Request{Kind: rack.KindSet, Params: pairs("IMDS_tags_enable=false"), Unset: []string{"tags"}}
	require.Equal(t, []string{"key_pair_name"}, w.input(request).After.Unmanaged)
	require.Equal(t, []string{"key_pair_name"}, plan.InputOf(w.rack, rack.Apply{Request: request}).After.Unmanaged)
	require.Equal(t, w.rack.Unmanaged, w.input(rack.Request{Kind: rack.KindVersion, Version: rack.Version{Major: 3, Minor: 25, Patch: 8}}).After.Unmanaged)
}

func TestARevertKeepsWhatWasUnmanagedThen(t *testing.T) {
	w := classicWorld(t, "ebs_volume_encryption_enabled=true", "node_disk=50")
	then := rack.Settings{Version: w.rack.Version, Unmanaged: []string{"ebs_volume_encryption_enabled"}}
	resolved, err := plan.Resolve(w.rack, rack.Request{Kind: rack.KindRevert, Target: then})
	require.NoError(t, err)
	require.Equal(t, rack.Settings{Version: w.rack.Version, Values: pairs("ebs_volume_encryption_enabled=true")}, resolved.After)
	require.Len(t, resolved.Notices, 1)
}

func TestOwnerAdvice(t *testing.T) {
	w := classicWorld(t)
	w.rack.Owner, w.rack.Unmanaged = rack.OwnerRackd, []string{"ebs_volume_encryption_enabled"}
	require.Empty(t, plan.OwnerAdvice(w.rack, w.cluster))

	w.cluster.Convox = true
	for _, group := range w.cluster.Groups {
		group.Template.Encrypted = true
	}
	advice := plan.OwnerAdvice(w.rack, w.cluster)
	require.Equal(t, []string{"convox_found", "import_finds_more"}, codes(advice))
	require.Contains(t, advice[1].Message, "ebs_volume_encryption_enabled")

	w.rack.Owner, w.rack.Settings = rack.OwnerConvox, w.imported()
	require.Empty(t, plan.OwnerAdvice(w.rack, w.cluster))
}

func TestAFirstListWithoutIDsLeavesUnmanagedGroupsAlone(t *testing.T) {
	const list = "additional_node_groups_config"
	w := classicWorld(t)
	w.rack.Unmanaged = []string{list}
	require.Empty(t, w.set(list+`=[{"type":"c6i.large"}]`).Blockers)

	group := w.newGroup("prod-additional-0-0123456789abcdef", "m6i.large", 1)
	group.Labels = pairs("convox.io/label=custom")
	w.add(group)
	require.Contains(t, message(t, w.set(list+`=[{"type":"c6i.large"}]`).Blockers, "import_first"), group.Name)
	require.Empty(t, w.set(list+`=[{"id":0,"type":"c6i.large"}]`).Blockers)

	p := w.set(list + `=[{"id":1,"type":"c6i.large"}]`)
	require.Contains(t, riskCodes(p.Risks), "removes_group")
}

func TestAnUnreadableSettingKeepsItsValueOrIsLeftUnmanaged(t *testing.T) {
	w := classicWorld(t)
	w.cluster.Groups[0].Template.Encrypted, w.cluster.Groups[0].Template.KeyPair = true, "ops"
	w.rack.Values, w.rack.Unmanaged = pairs("key_pair_name=ops"), []string{"tags"}

	found, findings, err := plan.Import(w.rack, w.cluster)
	require.NoError(t, err)
	require.Equal(t, w.rack.Values, found.Values)
	require.Equal(t, []string{"not_adopted", "not_adopted"}, codes(findings))
	require.Equal(t, []string{"ebs_volume_encryption_enabled"}, w.input(rack.Request{Kind: rack.KindImport, Target: found}).After.Unmanaged)
}
