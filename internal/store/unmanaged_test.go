package store_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

// firstParams are the parameters of the first release.
var firstParams = strings.Fields(`additional_karpenter_nodepools_config build_node_enabled build_node_min_count build_node_type
	high_availability karpenter_arch karpenter_auth_mode karpenter_build_capacity_types karpenter_build_consolidate_after
	karpenter_build_cpu_limit karpenter_build_instance_families karpenter_build_instance_sizes karpenter_build_memory_limit_gb
	karpenter_build_node_labels karpenter_capacity_types karpenter_config karpenter_consolidate_after karpenter_consolidation_enabled
	karpenter_cpu_limit karpenter_disruption_budget_nodes karpenter_enabled karpenter_instance_families karpenter_instance_sizes
	karpenter_interruption_queue_enable karpenter_memory_limit_gb karpenter_node_disk karpenter_node_expiry karpenter_node_labels
	karpenter_node_overlays_config karpenter_node_taints karpenter_node_volume_type karpenter_system_node_min_count_per_az
	max_on_demand_count min_on_demand_count node_capacity_type node_disk node_max_unavailable_percentage node_type
	terraform_update_timeout`)

func TestARackOfTheFirstReleaseManagesNoLaterParameter(t *testing.T) {
	t.Parallel()
	url, psql := firstSchema(t)
	mustExec(t, psql, `INSERT INTO racks (name, cluster_arn, region, cluster, role_arn, external_id, first_version, version, params, revision, max_node_increase)
		VALUES ('prod', 'arn:prod', 'us-east-2', 'prod', '', '', '3.25.7', '3.25.7', '{}', 1, 50)`)
	s := storetest.Open(t, url)

	prod := readProd(t, s)
	require.Equal(t, rack.OwnerRackd, prod.Owner)
	for _, info := range params.Catalogue() {
		require.Equal(t, slices.Contains(firstParams, info.Name), prod.Manages(info.Name),
			"%s: a new parameter needs a migration that adds it to racks.unmanaged", info.Name)
	}
	for _, name := range prod.Unmanaged {
		_, known := params.Lookup(name)
		require.True(t, known || name == params.PoolEntryDefaults, "%s is no parameter", name)
	}
	require.Empty(t, storetest.AddRack(t, s, "new", nil).Unmanaged)
}

func TestAParameterIsManagedOnceAnApplyThatNamesItStands(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), storetest.New(t)
	prod := storetest.AddRack(t, s, "prod", nil)
	exec(t, s, `UPDATE racks SET unmanaged = '{a,b,c,d,e}'`)
	begin := func(req rack.Request, changes ...rack.Change) *store.Lease {
		id := uuid.NewString()
		require.NoError(t, s.WithRack(ctx, "prod", func(tx *store.RackTx) error {
			tx.Start(tx.Enqueue(rack.Apply{ID: id, Request: req, Changes: changes, Deadline: tx.Now.Add(time.Hour)}))
			return nil
		}))
		return storetest.Claim(t, s, id)
	}
	set := func(name string) rack.Request {
		return rack.Request{Kind: rack.KindSet, Params: map[string]string{name: "1"}}
	}

	for _, status := range []rack.Status{rack.StatusRolledBack, rack.StatusNeedsAttention} {
		lease := begin(set("a"), rack.Change{Param: "a", New: new("1")})
		require.True(t, readProd(t, s).Manages("a"))
		require.NoError(t, lease.RollBack(ctx, store.Rollback{}))
		require.NoError(t, finish(ctx, lease, status))
		require.False(t, readProd(t, s).Manages("a"), status)
	}

	restated := begin(rack.Request{Kind: rack.KindSet, Unset: []string{" B "}})
	require.NoError(t, restated.Finish(ctx, store.Outcome{Status: rack.StatusSucceeded}, func(tx *store.RackTx) error {
		require.True(t, tx.Rack.Manages("b"), "the next apply of the queue starts from that")
		return nil
	}))

	unfinished := begin(rack.Request{Kind: rack.KindSet, Unset: []string{"c"}})
	require.NoError(t, errorOf(unfinished.GoForwardOnly(ctx, time.Now())))
	require.NoError(t, finish(ctx, unfinished, rack.StatusNeedsAttention))

	require.NoError(t, finish(ctx, begin(set("d"), rack.Change{Param: "d", New: new("1")}), rack.StatusSucceeded))
	current, err := s.Params(ctx, "prod")
	require.NoError(t, err)
	require.Equal(t, []string{"a", "e"}, current.Unmanaged)

	require.NoError(t, finish(ctx, begin(rack.Request{Kind: rack.KindImport}, rack.Change{Param: "e", New: new("1")}), rack.StatusSucceeded))
	require.Empty(t, readProd(t, s).Unmanaged)

	for revision, want := range map[int64][]string{1: {"a", "b", "c", "d", "e"}, 5: {"a", "d", "e"}, 6: {"a", "e"}, 7: nil} {
		past, err := s.SettingsAt(ctx, prod.ID, revision)
		require.NoError(t, err)
		require.Equal(t, want, past.Unmanaged, "revision %d", revision)
	}

	unreadable := rack.Request{Kind: rack.KindImport, Target: rack.Settings{Version: storetest.Version, Unmanaged: []string{"b"}}}
	require.NoError(t, finish(ctx, begin(unreadable), rack.StatusSucceeded))
	require.Equal(t, []string{"b"}, readProd(t, s).Unmanaged)
}
