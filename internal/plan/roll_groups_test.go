package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

const (
	liveRelease   = "1.34.1-20251002"
	newestRelease = "1.34.2-20251120"
)

// behind is a rack whose groups all have a newer release to go to.
func behind(t *testing.T, words ...string) *world {
	w := classicWorld(t, words...)
	for i := range w.cluster.Groups {
		w.cluster.Groups[i].LatestRelease, w.cluster.Groups[i].UpgradeRelease = newestRelease, newestRelease
	}
	w.report()
	return w
}

// lagTo puts the first group on an earlier Kubernetes version, at the newest release for that.
func (w *world) lagTo(version string) {
	group := &w.cluster.Groups[0]
	group.KubernetesVersion, group.ReleaseVersion, group.LatestRelease = version, version+".9-20251210", version+".9-20251210"
}

func (w *world) roll(roll rack.Roll, groups ...string) plan.Plan {
	w.t.Helper()
	return w.plan(rack.Request{Kind: rack.KindRoll, Roll: roll, Groups: groups})
}

func (w *world) limitEvictions(name string, pods, allowed int) {
	w.cluster.DisruptionBudgets = append(w.cluster.DisruptionBudgets, k8s.DisruptionBudget{
		Namespace: "shop", Name: name, Selects: func(labels map[string]string) bool { return labels["app"] == "web" },
		MinAvailable: "1", ExpectedPods: pods, Allowed: allowed,
	})
}

func rolledGroups(p plan.Plan) (names []string) {
	for _, step := range p.Steps {
		names = append(names, step.Target)
	}
	return names
}

func TestARollTakesOneGroupAtATime(t *testing.T) {
	w := behind(t, "build_node_enabled=true", "build_node_min_count=1")
	w.run(1, 5)
	groups := w.cluster.Groups
	w.cluster.Groups[2].ReleaseVersion = newestRelease
	w.add(w.newGroup("theirs", "t3.small", 1))

	p := w.roll(rack.Roll{})

	require.Empty(t, p.Blockers)
	require.Equal(t, []string{groups[0].Name, groups[1].Name, groups[3].Name}, rolledGroups(p))
	for i, step := range p.Steps {
		require.Equal(t, i+1, step.Stage)
		require.Equal(t, rack.Sticky, step.Reversibility)
		require.Equal(t, rack.GroupVersion{Kubernetes: "1.34", Release: newestRelease}, specOf[steps.RollGroup](t, step).To)
	}
	require.Equal(t, []string{"rolls_group", "rolls_group", "rolls_group"}, riskCodes(p.Risks))
	require.Contains(t, message(t, p.Warnings, "roll_one_way"), "cannot cancel or undo")
	require.Equal(t, 7, p.NodesReplaced)
	require.Zero(t, p.NodesAdded)
}

func TestARollsPeakFollowsTheLargestSurge(t *testing.T) {
	w := behind(t)
	w.run(0, 10)
	require.Equal(t, 12+2, w.roll(rack.Roll{}).NodesPeak, "twice the zones")
	require.Contains(t, w.roll(rack.Roll{}).Cost.LeftOut, "the extra nodes that EKS runs during the roll")
	w.cluster.Groups[0].MaxUnavailable, w.cluster.Groups[0].MaxUnavailablePercent = 0, 45
	require.Equal(t, 12+5, w.roll(rack.Roll{}).NodesPeak, "the pace")
	w.cluster.Groups[0].UpdateStrategy = "MINIMAL"
	require.Equal(t, 12, w.roll(rack.Roll{}, w.cluster.Groups[0].Name).NodesPeak)
}

func TestARollWithNothingToDoIsEmpty(t *testing.T) {
	w := behind(t)
	w.deploy("web", k8s.Needs{}, "node-0-0")
	w.limitEvictions("web", 1, 0)
	for i := range w.cluster.Groups {
		w.cluster.Groups[i].ReleaseVersion = newestRelease
	}
	require.Empty(t, w.roll(rack.Roll{Release: newestRelease}).Steps)
	w.cluster.Groups[0].ReleaseVersion = "1.34.2-20251201" // ahead of what AWS recommends

	p := w.roll(rack.Roll{Force: true})

	require.Empty(t, p.Steps)
	require.Empty(t, p.Risks)
	require.Empty(t, slices.Concat(p.Blockers, p.Warnings))
}

func TestARollReadsVersionsAsPeopleTypeThem(t *testing.T) {
	w := behind(t)
	w.lagTo("1.32")
	for _, typed := range []rack.Roll{
		{KubernetesVersion: "1.34"},
		{KubernetesVersion: " v1.34 ", Release: "Latest"},
		{KubernetesVersion: "1.34.1", Release: " v" + newestRelease + "\n"},
		{KubernetesVersion: "v1.34.1-eks-113cf36", Release: "newest"},
		{KubernetesVersion: "latest"},
	} {
		p := w.roll(typed, " "+w.cluster.Groups[0].Name, w.cluster.Groups[0].Name)
		require.Empty(t, p.Blockers, typed)
		require.Len(t, p.Steps, 1)
		require.Equal(t, rack.GroupVersion{Kubernetes: "1.34", Release: newestRelease}, specOf[steps.RollGroup](t, p.Steps[0]).To)
	}
	require.NotContains(t, rolledGroups(w.roll(rack.Roll{})), w.cluster.Groups[0].Name, "a plain roll upgrades no group")
}

func TestARollRefusesWhatEKSWould(t *testing.T) {
	t.Parallel()
	lagging := func(w *world) { w.lagTo("1.32") }
	bottlerocket := func(w *world) {
		w.cluster.Groups[0].AMIType, w.cluster.Groups[0].ReleaseVersion = "BOTTLEROCKET_x86_64", "1.47.0-0a1b2c3d"
	}
	for name, c := range map[string]struct {
		arrange    func(*world)
		roll       rack.Roll
		code, says string
	}{
		"an older date":           {nil, rack.Roll{Release: "1.34.1-20250920"}, "older_release", liveRelease},
		"an older patch":          {nil, rack.Roll{Release: "1.34.0-20251002"}, "older_release", "cannot take a group back"},
		"an older Bottlerocket":   {bottlerocket, rack.Roll{Release: "1.9.0-ffffffff"}, "older_release", "1.47.0"},
		"an older version":        {nil, rack.Roll{KubernetesVersion: "1.9"}, "older_version", "runs Kubernetes 1.34"},
		"above the control plane": {nil, rack.Roll{KubernetesVersion: "1.35"}, "version_above_control_plane", "upgrade the control plane first"},
		"a version between":       {lagging, rack.Roll{KubernetesVersion: "1.33"}, "version_not_control_plane", "name Kubernetes version 1.34"},
		"another version's":       {lagging, rack.Roll{Release: newestRelease}, "release_mismatch", "name Kubernetes version 1.34 as well"},
		"another system's":        {bottlerocket, rack.Roll{Release: newestRelease}, "release_mismatch", "runs Bottlerocket"},
		"no release":              {nil, rack.Roll{Release: "ami-0123"}, "invalid_release", `"ami-0123"`},
		"no version":              {nil, rack.Roll{KubernetesVersion: "v"}, "invalid_kubernetes_version", "1.34"},
		"a custom image":          {func(w *world) { w.cluster.Groups[0].Template.ImageID = "ami-1" }, rack.Roll{}, "custom_ami", "launch template"},
		"a broken group":          {func(w *world) { w.cluster.Groups[0].Status = rack.GroupCreateFailed }, rack.Roll{}, "group_unusable", "CREATE_FAILED"},
		"an image that has ended": {
			func(w *world) { lagging(w); w.cluster.Groups[0].AMIType = "AL2_x86_64" }, rack.Roll{KubernetesVersion: "1.34"}, "ami_unavailable", "Amazon Linux 2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := behind(t)
			if c.arrange != nil {
				c.arrange(w)
			}
			p := w.roll(c.roll, w.cluster.Groups[0].Name)
			require.Equal(t, []string{c.code}, codes(p.Blockers))
			require.Contains(t, p.Blockers[0].Message, c.says)
		})
	}
}

func TestARollTakesSomeoneElsesGroupOnlyByName(t *testing.T) {
	w := behind(t)
	w.add(w.newGroup("theirs", "t3.small", 1))
	require.Equal(t, []string{"theirs"}, rolledGroups(w.roll(rack.Roll{Release: newestRelease}, "theirs")))
	require.Contains(t, message(t, w.roll(rack.Roll{}, "thiers").Blockers, "unknown_group"), "theirs")
}

func TestARollSkipsACustomImageUnlessNothingElseIsLeft(t *testing.T) {
	w := behind(t)
	w.cluster.Groups[0].AMIType = "CUSTOM"
	p := w.roll(rack.Roll{})
	require.Empty(t, p.Blockers)
	require.Len(t, p.Steps, 2)
	require.Contains(t, message(t, p.Warnings, "custom_ami"), w.cluster.Groups[0].Name)

	w.cluster.Groups[1].AMIType, w.cluster.Groups[2].AMIType = "CUSTOM", "CUSTOM"
	require.Contains(t, codes(w.roll(rack.Roll{}).Blockers), "custom_ami")
}

func TestARollWithoutSSMNeedsANamedRelease(t *testing.T) {
	w := classicWorld(t)
	w.cluster.ReleasesDenied = true
	p := w.roll(rack.Roll{})
	require.Len(t, p.Blockers, 1)
	require.Contains(t, message(t, p.Blockers, "newest_release_unknown"), "ssm:GetParameter")

	p = w.roll(rack.Roll{Release: newestRelease})
	require.Empty(t, p.Blockers)
	require.Len(t, p.Steps, 3)
}

func TestARollChecksThePodsAsEKSWillTreatThem(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arrange          func(w *world, web []k8s.Pod)
		code, says       string
		blocks, forcible bool
	}{
		"a budget that allows nothing": {func(w *world, _ []k8s.Pod) { w.limitEvictions("tight", 2, 0) }, "drain_held", "shop/tight", true, true},
		"two budgets": {func(w *world, _ []k8s.Pod) {
			w.limitEvictions("one", 2, 1)
			w.limitEvictions("two", 2, 1)
		}, "pod_in_two_budgets", "one and two", true, true},
		"every taint tolerated": {func(_ *world, web []k8s.Pod) { web[0].IgnoresCordon = true }, "ignores_cordon", "shop/web-0", true, true},
		"no controller":         {func(_ *world, web []k8s.Pod) { web[0].Owner = k8s.Owner{} }, "unmanaged_pod", "shop/web-0", true, false},
		"pinned to its node": {
			func(_ *world, web []k8s.Pod) { web[0].NodeSelector = pairs(byHost + "=node-0-0") }, "pod_pinned", "shop/web-0", true, false,
		},
		"a build":  {func(_ *world, web []k8s.Pod) { web[0].Owner, web[0].Ends = k8s.Owner{}, true }, "waits_for_pod", "shop/web-0", false, false},
		"emptyDir": {func(_ *world, web []k8s.Pod) { web[0].EmptyDir = true }, "empty_dir", "shop/web-0", false, false},
		"every replica on one node": {
			func(_ *world, web []k8s.Pod) { web[1].Node = web[0].Node }, "workload_down", "Deployment shop/web", false, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := behind(t)
			c.arrange(w, w.deploy("web", k8s.Needs{}, "node-0-0", "node-1-0"))
			for _, force := range []bool{false, true} {
				p := w.roll(rack.Roll{Force: force})
				if c.blocks && (!force || !c.forcible) {
					require.Contains(t, message(t, p.Blockers, c.code), c.says)
				} else {
					require.Empty(t, p.Blockers)
					require.Contains(t, message(t, p.Warnings, c.code), c.says)
				}
				require.Equal(t, force, slices.Contains(riskCodes(p.Risks), "forces_roll"))
			}
			require.Empty(t, w.roll(rack.Roll{}, w.cluster.Groups[2].Name).Blockers, "the pods are not on this group")
		})
	}
}

func TestPodsThatNeedTheirGroupFitOnItsNewNodes(t *testing.T) {
	w := behind(t)
	needs := requesting("cpu=900m")
	needs.NodeSelector = pairs(byZone + "=us-east-2a")
	w.deploy("web", needs, "node-0-0", "node-0-0")
	w.limitEvictions("web", 2, 1)
	p := w.roll(rack.Roll{})
	require.Empty(t, p.Blockers)
	require.Equal(t, []string{"roll_one_way"}, codes(p.Warnings))

	w.cluster.Groups[0].UpdateStrategy = "MINIMAL"
	p = w.roll(rack.Roll{})
	require.Contains(t, message(t, p.Warnings, "no_surge"), "runs 0 of its 1 node")
	require.Contains(t, message(t, p.Warnings, "workload_down"), "shop/web-0")
	require.Contains(t, message(t, p.Blockers, "drain_held"), "DEFAULT")
	require.Empty(t, w.roll(rack.Roll{Force: true}).Blockers)
}

func TestARollReliesOnConvoxToMoveASingleReplica(t *testing.T) {
	w := behind(t)
	w.deploy("web", k8s.Needs{}, "node-0-0")[0].Labels = pairs("system=convox", "app=web", "service=web")
	w.limitEvictions("web", 1, 0)
	require.Equal(t, []string{"drain_held"}, codes(w.roll(rack.Roll{}).Blockers))
	require.Contains(t, message(t, w.roll(rack.Roll{Force: true}).Warnings, "workload_down"), "shop/web")

	w.cluster.Workloads = []k8s.Workload{{Kind: "Deployment", Namespace: "prod-system", Name: "api", PodLabels: pairs("system=convox"), Available: 1}}
	p := w.roll(rack.Roll{})

	require.Empty(t, p.Blockers)
	require.Contains(t, message(t, p.Warnings, "drain_held"), "Convox")
	require.Equal(t, []string{"shop/web"}, specOf[steps.RollGroup](t, p.Steps[2]).MovedByConvox)
}

func TestAdviceSaysWhichGroupsAreBehind(t *testing.T) {
	w := behind(t, "build_node_enabled=true")
	w.lagTo("1.33")
	w.cluster.Groups[2].ReleaseVersion = newestRelease
	w.cluster.Groups[3].LatestRelease = "" // not known

	advice := plan.ReleaseAdvice(w.rack, w.cluster)

	require.Equal(t, []string{"kubernetes_behind", "release_behind"}, codes(advice))
	require.Contains(t, advice[0].Remedy, "rackctl nodes roll --rack prod --kubernetes-version 1.34")
	require.Contains(t, advice[1].Message, liveRelease+", and the newest is "+newestRelease)
}
