package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

const (
	byHost  = corev1.LabelHostname
	byZone  = corev1.LabelTopologyZone
	oldPool = pools + `[{"name":"old"}]`
)

var systemNodes = []string{"node-0-0", "node-1-0", "node-2-0"}

func quantities(words ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, value := range pairs(words...) {
		list[corev1.ResourceName(name)] = resource.MustParse(value)
	}
	return list
}

func requesting(words ...string) k8s.Needs { return k8s.Needs{Requests: quantities(words...)} }

func requiring(key string, values ...string) k8s.Needs {
	return k8s.Needs{NodeAffinity: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}},
	}}}}
}

func spreading(key string, taints corev1.NodeInclusionPolicy) k8s.Needs {
	return k8s.Needs{Spread: []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: key, NodeTaintsPolicy: &taints, LabelSelector: &metav1.LabelSelector{MatchLabels: pairs("app=web")},
	}}}
}

func avoiding(app string) k8s.Needs {
	return k8s.Needs{AntiAffinity: []corev1.PodAffinityTerm{{TopologyKey: byHost, LabelSelector: &metav1.LabelSelector{MatchLabels: pairs("app=" + app)}}}}
}

// deploy adds a Deployment with one Ready pod on each of the nodes, or a Pending one for an empty name.
func (w *world) deploy(name string, needs k8s.Needs, nodes ...string) []k8s.Pod {
	for i, node := range nodes {
		w.cluster.Pods = append(w.cluster.Pods, k8s.Pod{
			Namespace: "shop", Name: fmt.Sprintf("%s-%d", name, i), Node: node, Ready: node != "", Labels: pairs("app=" + name),
			Owner: k8s.Owner{Kind: "Deployment", Name: name}, Needs: needs,
		})
	}
	return w.cluster.Pods[len(w.cluster.Pods)-len(nodes):]
}

func (w *world) runDaemonSet(needs k8s.Needs) {
	for _, node := range w.cluster.Nodes {
		w.deploy("agent-"+node.Name, needs, node.Name)[0].Owner = k8s.Owner{Kind: "DaemonSet", Name: "agent"}
	}
}

// report gives the nodes what a kubelet reports: a group's are t3.small, and a pool's m5.large.
func (w *world) report() {
	for i := range w.cluster.Nodes {
		node := &w.cluster.Nodes[i]
		instanceType, zone := "m5.large", "a"
		node.Allocatable = quantities("cpu=1930m", "memory=7000Mi", "pods=29")
		if node.Pool() == "" {
			instanceType, zone = "t3.small", "abca"[node.Name[5]-'0':][:1]
			node.Allocatable = quantities("cpu=1930m", "memory=1400Mi", "pods=11")
			group := w.cluster.Groups[slices.IndexFunc(w.cluster.Groups, func(g rack.NodeGroup) bool { return g.Name == node.Group() })]
			node.Taints = group.Taints
			maps.Copy(node.Labels, group.Labels)
		}
		maps.Copy(node.Labels, pairs(byHost+"="+node.Name, byZone+"=us-east-2"+zone, "kubernetes.io/arch=amd64", corev1.LabelInstanceTypeStable+"="+instanceType))
	}
}

func (w *world) runAutoscaler(replicas int, flag string) {
	w.cluster.Autoscaler = &k8s.Workload{Replicas: replicas, Available: replicas, Containers: []k8s.Container{{Name: k8s.AutoscalerName, Command: []string{flag}}}}
}

func (w *world) addTheirPool() {
	theirs := *w.object("NodePool/workload")
	theirs.Name = "theirs"
	class := *w.object("EC2NodeClass/workload")
	class.Name = "theirs"
	spec := maps.Clone(theirs.Spec["template"].(map[string]any)["spec"].(map[string]any))
	spec["nodeClassRef"] = map[string]any{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "theirs"}
	theirs.Spec = map[string]any{"template": map[string]any{"spec": spec}}
	w.cluster.Objects = append(w.cluster.Objects, class, theirs)
}

// placeFindings are the findings about pods' places.
func placeFindings(p plan.Plan) []rack.Finding {
	return slices.DeleteFunc(slices.Concat(p.Blockers, p.Warnings), func(f rack.Finding) bool { return !strings.HasPrefix(f.Code, "pod_") })
}

type fitCase struct {
	values     []string
	arrange    func(w *world)
	change     string
	code, says string // empty: nothing to report
}

func (c fitCase) check(t *testing.T, w *world) {
	c.arrange(w)
	p := w.set(c.change)
	found := placeFindings(p)
	if c.code == "" {
		require.Empty(t, found)
		require.Empty(t, p.Blockers)
		return
	}
	require.Equal(t, []string{c.code}, codes(found), found)
	require.Contains(t, found[0].Message, "shop/web-0")
	require.Contains(t, found[0].Message, c.says)
	require.Equal(t, c.code == "pod_may_not_fit", len(p.Blockers) == 0, p.Blockers)
}

func on(needs k8s.Needs, nodes ...string) func(*world) {
	return func(w *world) { w.deploy("web", needs, nodes...) }
}

func TestPodsOfReplacedGroupsAreJudgedAgainstTheNewOnes(t *testing.T) {
	t.Parallel()
	const disk, discover = "node_disk=30", "--node-group-auto-discovery=asg:tag=x"
	twice := slices.Concat(systemNodes, systemNodes)
	// crowd runs more pods than three t3.micro nodes can hold.
	crowd := func(replicas int, flag string) func(*world) {
		return func(w *world) {
			w.deploy("web", requesting("memory=300Mi"), slices.Concat(twice, twice)...)
			w.runAutoscaler(replicas, flag)
		}
	}
	for name, c := range map[string]fitCase{
		"a like-for-like replacement of full nodes": {arrange: on(requesting("cpu=900m", "memory=650Mi"), twice...), change: disk},
		"a larger type":                           {arrange: on(requesting("memory=1300Mi"), systemNodes...), change: "node_type=m5.large"},
		"a type that is too small":                {arrange: on(requesting("memory=1300Mi"), "node-0-0"), change: "node_type=t3.micro", code: "pod_no_room", says: "needs 1300Mi of memory"},
		"a type that may be too small":            {arrange: on(requesting("memory=900Mi"), "node-0-0"), change: "node_type=t3.micro", code: "pod_may_not_fit", says: "may not have room"},
		"too many for the new nodes":              {arrange: crowd(0, discover), change: "node_type=t3.micro", code: "pod_no_room", says: "12 such pods have to move"},
		"an autoscaler that discovers the groups": {arrange: crowd(1, discover), change: "node_type=t3.micro"},
		"an autoscaler that knows only the old":   {arrange: crowd(1, "--nodes=1:9:asg-prod-us-east-2a-00123456789abcdef"), change: "node_type=t3.micro", code: "pod_no_room"},
		"an already Pending pod":                  {arrange: on(requesting("cpu=64"), ""), change: disk},
		"another architecture": {
			arrange: on(requiring("kubernetes.io/arch", "amd64"), "node-0-0"), change: "node_type=t4g.small",
			code: "pod_pinned", says: "node affinity kubernetes.io/arch In [amd64]",
		},
		"the same zone":     {arrange: on(requiring(byZone, "us-east-2b"), "node-1-0"), change: disk},
		"one host":          {arrange: on(requiring(byHost, "node-1-0"), "node-1-0"), change: disk, code: "pod_pinned"},
		"a label to come":   {arrange: on(requiring("eks.amazonaws.com/nodegroup-image", "ami-1"), "node-1-0"), change: disk, code: "pod_may_not_fit", says: "not known yet"},
		"affinity to a pod": {arrange: on(k8s.Needs{PodAffinity: true}, "node-1-0"), change: disk, code: "pod_may_not_fit", says: "affinity to other pods"},
		"a volume":          {arrange: on(k8s.Needs{Volume: true}, "node-1-0"), change: disk},
		"DaemonSets take their part": {arrange: func(w *world) {
			w.runDaemonSet(requesting("cpu=500m"))
			w.deploy("web", requesting("cpu=1500m"), "node-0-0")
		}, change: disk, code: "pod_no_room", says: "1500m of cpu"},

		"a spread by host":              {arrange: on(spreading(byHost, "Ignore"), twice...), change: disk, code: "pod_spread", says: "nodeTaintsPolicy: Honor"},
		"a spread that honors taints":   {arrange: on(spreading(byHost, "Honor"), twice...), change: disk},
		"a spread with a node for each": {arrange: on(spreading(byHost, "Ignore"), systemNodes...), change: disk},
		"a spread by zone":              {arrange: on(spreading(byZone, "Ignore"), twice...), change: disk},
		"a spread under an autoscaler": {arrange: func(w *world) {
			w.deploy("web", spreading(byHost, "Ignore"), twice...)
			w.runAutoscaler(1, discover)
		}, change: disk},
		"one replica on each host":       {arrange: on(avoiding("web"), systemNodes...), change: disk},
		"two controllers on a lone node": {values: []string{"high_availability=false"}, arrange: on(avoiding("web"), "node-0-0", ""), change: disk},
	} {
		t.Run(name, func(t *testing.T) {
			w := classicWorld(t, c.values...)
			w.report()
			c.check(t, w)
		})
	}
}

func TestPodsOfARemovedPoolAreJudgedAgainstWhatRemains(t *testing.T) {
	t.Parallel()
	const off = "karpenter_enabled=false"
	small, limited := requesting("cpu=1"), []string{"karpenter_cpu_limit=4", "karpenter_instance_families=m5"}
	// full puts the workload pool at its limit, with nodes that other pods fill.
	full := func(priority int32) func(*world) {
		return func(w *world) {
			w.addPoolNodes("workload", 2)
			w.report()
			w.deploy("other", k8s.Needs{Requests: quantities("cpu=1500m"), Priority: priority}, "workload-0", "workload-1")
			w.deploy("web", small, "old-0")
		}
	}
	readiness := func(status string) func(*world) {
		return func(w *world) {
			w.object("NodePool/workload").Conditions = []rack.Condition{{Type: "Ready", Status: status, Reason: "NodeClassNotReady"}}
			w.deploy("web", small, "old-0")
		}
	}
	for name, c := range map[string]fitCase{
		"another pool":               {arrange: on(small, "old-0", "old-1"), change: pools},
		"the only GPU pool":          {values: limited, arrange: on(requesting("nvidia.com/gpu=1"), "old-0"), change: pools, code: "pod_no_room", says: "nvidia.com/gpu"},
		"a pool at its limit":        {values: limited, arrange: full(0), change: pools, code: "pod_no_room", says: "cpu limit is 4"},
		"room that preemption frees": {values: limited, arrange: full(-1), change: pools, code: "pod_may_not_fit"},
		"more pods than the limit leaves room for": {
			values: limited, arrange: on(requesting("cpu=1500m"), "old-0", "old-1", "old-2"), change: pools, code: "pod_no_room", says: "limits of pool workload",
		},
		"a pool that is not Ready":     {arrange: readiness("False"), change: pools, code: "pod_no_room", says: "pool workload is not Ready (NodeClassNotReady)"},
		"a pool that may turn Ready":   {arrange: readiness("Unknown"), change: pools, code: "pod_may_not_fit", says: "pool workload is not Ready"},
		"a pool that the plan creates": {arrange: readiness("False"), change: pools + `[{"name":"new"}]`},
		"someone else's pool":          {values: limited, arrange: func(w *world) { full(0)(w); w.addTheirPool() }, change: pools},
		"a pool with no subnet in the pod's zone": {arrange: func(w *world) {
			w.object("EC2NodeClass/workload").Zones = []rack.Zone{{Name: "us-east-2b"}}
			w.deploy("web", requiring(byZone, "us-east-2a"), "old-0")
		}, change: pools, code: "pod_pinned", says: byZone},
		"a pool with no image for its nodes": {arrange: func(w *world) {
			arm := corev1.NodeSelectorRequirement{Key: corev1.LabelArchStable, Operator: "In", Values: []string{"arm64"}}
			w.object("EC2NodeClass/workload").Images = []rack.Image{{ID: "ami-1", Requirements: []corev1.NodeSelectorRequirement{arm}}}
			w.deploy("web", small, "old-0")
		}, change: pools, code: "pod_no_room", says: "no image"},
		"a tainted pool": {
			values: []string{"karpenter_node_taints=team=a:NoSchedule"}, arrange: on(small, "old-0"), change: pools, code: "pod_pinned", says: "team=a:NoSchedule",
		},
		"required affinity for the pool":  {arrange: on(requiring("convox.io/nodepool", "old"), "old-0"), change: pools, code: "pod_pinned", says: "convox.io/nodepool In [old]"},
		"a spread by host over new nodes": {arrange: on(spreading(byHost, "Ignore"), "old-0", "old-1", "old-2", "old-3"), change: pools},

		"system nodes that lose their taint": {arrange: on(small, "old-0", "old-1", "old-2"), change: off},
		"more than the system nodes hold":    {arrange: on(small, "old-0", "old-1", "old-2", "old-3"), change: off, code: "pod_no_room", says: "have room for 3"},
		"the autoscaler that comes back": {arrange: func(w *world) {
			w.deploy("web", small, "old-0", "old-1", "old-2", "old-3")
			w.runAutoscaler(0, "--node-group-auto-discovery=asg:tag=x")
		}, change: off},
		"Karpenter's own label": {
			arrange: on(k8s.Needs{NodeSelector: pairs("karpenter.sh/capacity-type=spot")}, "old-0"), change: off, code: "pod_pinned", says: "capacity-type=spot",
		},
		"fewer hosts than replicas": {arrange: on(avoiding("web"), "old-0", "old-1", "old-2", "old-3"), change: off, code: "pod_spread", says: "anti-affinity"},
		"a host port":               {arrange: on(k8s.Needs{HostPort: true}, "old-0", "old-1", "old-2", "old-3"), change: off, code: "pod_spread", says: "host port"},
		"emptied nodes that Karpenter may remove": {
			arrange: on(spreading(byHost, "Ignore"), "old-0", "old-1", "old-2", "old-3"), change: off, code: "pod_may_not_fit", says: "nodeTaintsPolicy: Honor",
		},
		"nodes of unknown size": {arrange: func(w *world) {
			w.deploy("web", small, "old-0")
			w.deploy("modest", k8s.Needs{}, "old-0")
			w.cluster.InstanceTypes = nil
			for i := range w.cluster.Nodes {
				w.cluster.Nodes[i].Allocatable = nil
			}
		}, change: off, code: "pod_may_not_fit", says: "cannot tell how much"},
	} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, append(slices.Clone(c.values), oldPool)...)
			w.addPoolNodes("old", 4, "convox.io/nodepool=old")
			w.report()
			c.check(t, w)
		})
	}
}

func TestRequestsOfDifferentWorkloadsAddUp(t *testing.T) {
	w := karpenterWorld(t)
	w.addPoolNodes("workload", 4)
	w.report()
	for i := range 4 {
		w.deploy(fmt.Sprint("web", i), requesting(fmt.Sprintf("cpu=%dm", 1500+i)), fmt.Sprint("workload-", i))
	}
	require.Contains(t, message(t, w.set("karpenter_enabled=false").Blockers, "pod_no_room"), "need 6006m of cpu")
}

func TestRaisedGroupsCount(t *testing.T) {
	w := karpenterWorld(t, oldPool)
	w.addPoolNodes("old", 4)
	w.report()
	needs := requesting("cpu=1")
	needs.Tolerations, needs.NodeSelector = tolerating(systemTaint.Key), pairs("team=platform")
	w.deploy("web", needs, "old-0", "old-1", "old-2", "old-3")

	require.Equal(t, []string{"pod_no_room"}, codes(w.set(pools).Blockers))
	require.Empty(t, placeFindings(w.set(pools, perZone+"=2")))
}

func TestAnEmptiedZoneStillCountsInASpread(t *testing.T) {
	w := classicWorld(t)
	w.add(w.newGroup("prod-us-east-2d-30123456789abcdef", "t3.small", 1))
	w.report()
	w.cluster.Nodes[3].Labels[byZone] = "us-east-2d"
	w.deploy("web", spreading(byZone, "Ignore"), append(slices.Clone(systemNodes), "node-3-0")...)
	require.Contains(t, message(t, w.reconcile().Blockers, "pod_spread"), byZone)
}

func TestAReconcileCountsTheNodesThatItFrees(t *testing.T) {
	w := classicWorld(t, "high_availability=false")
	w.add(w.newGroup("prod-us-east-2b-10123456789abcdef", "t3.small", 1))
	w.report()
	w.deploy("web", k8s.Needs{}, "node-1-0")
	survivor := &w.cluster.Nodes[0]
	survivor.Taints, survivor.Cordoned, survivor.CordonedByUs = []k8s.Taint{k8s.DrainTaint}, true, true
	require.Empty(t, placeFindings(w.reconcile()))

	survivor.CordonedByUs = false
	require.Contains(t, message(t, w.reconcile().Blockers, "pod_pinned"), "unschedulable")
}

func TestARunningBuildIsWaitedFor(t *testing.T) {
	w := classicWorld(t, "build_node_enabled=true", "build_node_min_count=1")
	w.report()
	build := &w.deploy("build", requiring("convox-build", "true"), "node-3-0")[0]
	build.Owner, build.Ends, build.EmptyDir = k8s.Owner{}, true, true

	p := w.set("build_node_enabled=false")

	require.Empty(t, p.Blockers)
	require.Equal(t, []string{"waits_for_pod"}, codes(p.Warnings))
	require.Contains(t, p.Warnings[0].Message, "shop/build-0")
}

func (w *world) addBudget(app string, budget k8s.DisruptionBudget) {
	budget.Namespace, budget.Name = "shop", app
	budget.Selects = func(labels map[string]string) bool { return strings.HasPrefix(labels["app"], app) }
	w.cluster.DisruptionBudgets = append(w.cluster.DisruptionBudgets, budget)
}

func TestThePlanNamesEveryWorkloadThatGoesDown(t *testing.T) {
	w := classicWorld(t)
	w.report()
	down := []string{"Deployment shop/loose", "Deployment shop/shared-a", "Deployment shop/shared-b"}
	for i := range 10 {
		w.deploy(fmt.Sprint("z", i), k8s.Needs{}, "node-0-0")
		down = append(down, fmt.Sprint("Deployment shop/z", i))
	}
	w.deploy("apart", k8s.Needs{}, "node-0-0", "node-1-0")
	w.deploy("broken", k8s.Needs{}, "node-0-0")[0].Ready = false
	w.deploy("together", k8s.Needs{}, "node-1-0", "node-1-0", "")
	w.deploy("guarded", k8s.Needs{}, "node-1-0", "node-1-0")
	w.addBudget("guarded", k8s.DisruptionBudget{MaxUnavailable: "1", ExpectedPods: 2, Allowed: 1})
	w.deploy("loose", k8s.Needs{}, "node-1-0")
	w.addBudget("loose", k8s.DisruptionBudget{MaxUnavailable: "1", ExpectedPods: 1, Allowed: 1})
	w.deploy("shared-a", k8s.Needs{}, "node-1-0")
	w.deploy("shared-b", k8s.Needs{}, "node-2-0")
	w.addBudget("shared", k8s.DisruptionBudget{MaxUnavailable: "1", ExpectedPods: 3})

	warnings := w.set("node_disk=30").Warnings

	_, named, _ := strings.Cut(message(t, warnings, "workload_down"), ": ")
	require.Equal(t, down, strings.Split(named, ", "))
	_, named, _ = strings.Cut(message(t, warnings, "workload_reduced"), ": ")
	require.Equal(t, "Deployment shop/together", named)
}

func TestThePlanNamesTheJobsThatWouldFail(t *testing.T) {
	w := classicWorld(t)
	for name, retries := range map[string]*int{"none": new(0), "one": new(1), "two": new(2), "ignores": nil} {
		for i, pods := 0, w.deploy(name, k8s.Needs{}, "node-0-0", "node-1-0"); i < len(pods); i++ {
			pods[i].Owner.Kind, pods[i].Ends = "Job", true
		}
		w.cluster.Jobs = append(w.cluster.Jobs, k8s.Job{Namespace: "shop", Name: name, Retries: retries})
	}
	named := func() []string {
		warnings := w.set("node_disk=30").Warnings
		require.Equal(t, []string{"job_fails"}, codes(warnings))
		_, list, _ := strings.Cut(warnings[0].Message, ": ")
		return strings.Split(list, ", ")
	}
	require.ElementsMatch(t, []string{"Job shop/none", "Job shop/one"}, named())

	w.cluster.Jobs, w.cluster.JobsUnreadable = nil, true
	require.Len(t, named(), 4)
}

func TestConvoxMovesItsOwnSingleReplicas(t *testing.T) {
	w := classicWorld(t)
	w.deploy("web", k8s.Needs{}, "node-0-0")[0].Labels = pairs("app=web", "service=web", "system=convox")
	w.addBudget("web", k8s.DisruptionBudget{MinAvailable: "50%", ExpectedPods: 1})
	held := func() rack.Finding {
		warnings := w.set("node_disk=30").Warnings
		require.Equal(t, []string{"drain_held"}, codes(warnings))
		require.Contains(t, warnings[0].Message, "shop/web")
		return warnings[0]
	}
	require.Contains(t, held().Remedy, "add replicas")

	w.cluster.Workloads = []k8s.Workload{{Kind: "Deployment", Namespace: "prod-system", Name: "api", Available: 2, PodLabels: pairs("system=convox")}}
	require.Contains(t, held().Message, "Convox restarts")
	require.Empty(t, held().Remedy)
}

func TestALargeDrainHasFewFindings(t *testing.T) {
	w := karpenterWorld(t, oldPool, "karpenter_cpu_limit=10000", "karpenter_memory_limit_gb=100000")
	w.addPoolNodes("old", 500)
	w.addPoolNodes("workload", 500)
	w.report()
	for i := range 4000 {
		name := fmt.Sprint("app", i)
		needs := avoiding(name)
		needs.Requests = quantities(fmt.Sprintf("cpu=%dm", 50+i%40), fmt.Sprintf("memory=%dMi", 100+i%25*8))
		var nodes []string
		for replica := range 5 {
			n := (i*5 + replica) % 1000
			nodes = append(nodes, fmt.Sprintf("%s-%d", []string{"old", "workload"}[n%2], n/2))
		}
		w.deploy(name, needs, nodes...)
		w.addBudget(name+".", k8s.DisruptionBudget{Allowed: 1})
	}
	for change, blocked := range map[string]bool{pools: false, "karpenter_enabled=false": true} {
		start := time.Now()
		p := w.set(change)
		t.Logf("%s took %s", change, time.Since(start))
		require.Equal(t, blocked, len(placeFindings(p)) > 0)
		require.Less(t, len(placeFindings(p)), 40)
	}
}
