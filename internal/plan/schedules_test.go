package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// scheduledWorld is a mixed rack with Convox's schedule, whose groups all have those sizes.
func scheduledWorld(t *testing.T, sizes rack.Sizes) *world {
	w := classicWorld(t, "node_capacity_type=mixed", "min_on_demand_count=3", "max_on_demand_count=10")
	w.cluster.ScalingGroups = map[string]rack.ScalingGroup{}
	for i, group := range w.cluster.Groups {
		w.cluster.Groups[i].Sizes = sizes
		w.run(i, sizes.Desired)
		w.cluster.ScalingGroups[group.Name] = rack.ScalingGroup{Schedules: []rack.ScheduledAction{
			{Name: "scaledown", Min: new(0), Desired: new(0), Max: new(0)},
			{Name: "scaleup", Min: new(1), Desired: new(1), Max: new(100)},
		}}
	}
	return w
}

func TestTheSizesOfAScheduleAreNoDrift(t *testing.T) {
	for name, c := range map[string]struct {
		sizes  rack.Sizes
		fields []string
	}{
		"asleep":       {rack.Sizes{}, nil},
		"woken":        {rack.Sizes{Min: 1, Desired: 1, Max: 100}, nil},
		"a hand's min": {rack.Sizes{Min: 2, Desired: 2, Max: 100}, []string{"min_size"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := scheduledWorld(t, c.sizes)
			require.Equal(t, c.fields, w.drifted())
			require.Equal(t, c.fields == nil, len(w.reconcile().Steps) == 0)

			w.cluster.ScalingGroups = nil
			require.NotEmpty(t, w.drifted(), "without the schedule")
		})
	}
}

func TestAReconcileOfOtherDriftWakesNoGroup(t *testing.T) {
	w := scheduledWorld(t, rack.Sizes{})
	w.cluster.Groups[0].MaxUnavailablePercent = 50
	p := w.reconcile()
	require.Len(t, p.Steps, 1)
	require.Nil(t, p.Steps[0].Progress)
	require.Zero(t, p.NodesAdded)
}

func TestTheReplacementOfASleepingGroupSleepsWithAValidMaximum(t *testing.T) {
	w := scheduledWorld(t, rack.Sizes{})
	p := w.set("node_disk=40")
	made := creations(t, p)
	require.Equal(t, []rack.Sizes{{Max: 10}, {Max: 100}}, []rack.Sizes{made[0].Group.Sizes, made[1].Group.Sizes})
	require.Contains(t, codes(p.Warnings), "group_asleep")
	require.Empty(t, w.behind(w.queued(setting("node_disk=40")), rack.Request{Kind: rack.KindReconcile}).Steps)
}

func TestNamingAMinimumWakesItsGroupWithAWarning(t *testing.T) {
	p := scheduledWorld(t, rack.Sizes{}).set("min_on_demand_count=4")
	require.Equal(t, 4, p.NodesAdded)
	require.Contains(t, codes(p.Warnings), "wakes_group")
}

func TestSchedulesThatCannotBeReadGiveAWarning(t *testing.T) {
	w := scheduledWorld(t, rack.Sizes{})
	w.cluster.ScalingGroups, w.cluster.SchedulesDenied = nil, true
	p := w.reconcile()
	require.Empty(t, p.Steps)
	require.Equal(t, []string{"schedules_unknown"}, codes(p.Warnings))

	p = w.set("node_disk=40")
	require.Equal(t, rack.Sizes{Min: 3, Desired: 3, Max: 10}, creations(t, p)[0].Group.Sizes, "nothing would wake it")
	require.Subset(t, codes(p.Warnings), []string{"schedules_unknown", "wakes_group"})
}

func TestASleepingRackIsAdoptedWithNoDrift(t *testing.T) {
	w := scheduledWorld(t, rack.Sizes{})
	require.Equal(t, []string{"not_adopted"}, w.adopt())
	require.Equal(t, rack.Values{"node_capacity_type": "mixed"}, w.rack.Values)
	require.Empty(t, w.drifted())
}

func TestASystemGroupThatIsCreatedAgainJoinsTheSchedule(t *testing.T) {
	for name, c := range map[string]struct{ others, want rack.Sizes }{
		"awake":  {rack.Sizes{Min: 1, Desired: 1, Max: 100}, rack.Sizes{Min: 1, Desired: 1, Max: 100}},
		"asleep": {rack.Sizes{}, rack.Sizes{Max: 100}},
	} {
		t.Run(name, func(t *testing.T) {
			w := scheduledWorld(t, c.others)
			w.run(2, 0)
			w.cluster.Groups = w.cluster.Groups[:2]
			p, reconcile := w.reconcile(), rack.Request{Kind: rack.KindReconcile}
			made, first := creations(t, p)[0], w.cluster.Groups[0].Name
			require.Equal(t, []any{first, c.want, c.want.Desired}, []any{made.SchedulesOf, made.Group.Sizes, p.NodesAdded})
			require.Contains(t, p.Steps[0].Summary, "the scheduled actions of "+first)
			require.Equal(t, name == "asleep", slices.Contains(codes(p.Warnings), "group_asleep"))
			require.Empty(t, w.behind(w.queued(reconcile), reconcile).Steps)

			w.cluster.ScalingGroups, w.cluster.SchedulesDenied = nil, true
			require.Contains(t, message(t, w.reconcile().Warnings, "schedules_unknown"), "creates again")
		})
	}
}

func TestTurningKarpenterOnWarnsOfASchedule(t *testing.T) {
	w, on := classicWorld(t, "karpenter_auth_mode=true"), setting("karpenter_enabled=true")
	require.True(t, plan.Scope(w.input(on)).Schedules)
	require.NotContains(t, codes(w.plan(on).Warnings), "schedule_under_karpenter")

	group := w.cluster.Groups[1].Name
	w.cluster.ScalingGroups = map[string]rack.ScalingGroup{group: {Schedules: []rack.ScheduledAction{{Name: "scaledown", Max: new(0)}}}}
	require.Contains(t, message(t, w.plan(on).Warnings, "schedule_under_karpenter"), group)
}
