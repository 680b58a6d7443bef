package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

const perZone = "karpenter_system_node_min_count_per_az"

var (
	systemTaint   = k8s.Taint{Key: "convox.io/system-node", Value: "true", Effect: "NoSchedule"}
	instanceTypes = sync.OnceValue(func() []rack.InstanceType { return sandbox.InstanceTypes("us-east-2") })
)

// world is a rack and a cluster that agree, until a test edits one.
type world struct {
	t       *testing.T
	rack    rack.Rack
	cluster rack.Cluster
}

// pairs reads "name=value" words.
func pairs(words ...string) map[string]string {
	values := map[string]string{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return values
}

func karpenterWorld(t *testing.T, words ...string) *world {
	return worldOf(t, pairs(append(words, "karpenter_enabled=true", "karpenter_auth_mode=true")...))
}

func classicWorld(t *testing.T, words ...string) *world { return worldOf(t, pairs(words...)) }

func worldOf(t *testing.T, values rack.Values) *world {
	t.Parallel()
	w := &world{t: t, rack: rack.Rack{
		Name: "prod", Access: rack.Access{Region: "us-east-2", Cluster: "prod"}, MaxNodeIncrease: rack.DefaultMaxNodeIncrease,
		Settings: rack.Settings{Version: params.PerZoneCountSince, Values: values},
	}}
	w.cluster = rack.Cluster{
		Time: time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC), AuthMode: rack.AuthConfigMap, GroupQuota: 30, InstanceTypes: instanceTypes(),
		KubernetesVersion: "1.34",
		KarpenterKinds:    []rack.Kind{rack.KindNodeClass, rack.KindNodePool, rack.KindNodeOverlay},
		Controller: &k8s.Workload{
			Kind: "Deployment", Namespace: k8s.SystemNamespace, Name: k8s.ControllerName,
			Replicas: 2, Available: 2, MinAvailable: 1, Tolerations: []k8s.Toleration{{Key: systemTaint.Key, Operator: "Exists"}},
			Containers: []k8s.Container{{Name: "controller", Env: map[string]string{
				k8s.EnvFeatureGates: fmt.Sprintf("NodeRepair=true,NodeOverlay=%t", values[params.Overlays.Name] != ""),
			}}},
		},
	}
	on, capacity := params.KarpenterEnabled.Of(values), params.NodeCapacityType.Of(values)
	for i, zone := range "abc" {
		group := w.newGroup(fmt.Sprintf("prod-us-east-2%c-%d0123456789abcdef", zone, i), params.NodeType.Of(values), 1)
		switch {
		case on:
			group.Sizes.Min, group.Taints = params.SystemNodesPerZone.Of(values), []k8s.Taint{systemTaint}
		case capacity == params.CapacityMixed && i == 0:
			group.Sizes.Min, group.Sizes.Max = params.MinOnDemand.Of(values), params.MaxOnDemand.Of(values)
		case capacity != params.CapacityOnDemand:
			group.CapacityType = rack.Spot
		}
		if params.AuthMode.Of(values) {
			group.Labels[systemTaint.Key], w.cluster.AuthMode = "true", rack.AuthAPIAndConfigMap
		}
		w.add(group)
		if !params.HighAvailability.Of(values) {
			break
		}
	}
	if params.BuildEnabled.Of(values) {
		group := w.newGroup("prod-build-us-east-2a-00123456789abcdef", params.BuildType.Of(values), params.BuildMinCount.Of(values))
		group.Labels["convox-build"], group.Taints = "true", []k8s.Taint{{Key: "dedicated", Value: "build", Effect: "NoSchedule"}}
		w.add(group)
	}
	if on {
		objects, err := karpenter.Render("prod", w.rack.Settings)
		require.NoError(t, err)
		for _, object := range objects {
			object = karpenter.Defaulted(object)
			object.Labels, object.Conditions = nil, []rack.Condition{{Type: "Ready", Status: "True"}}
			w.cluster.Objects = append(w.cluster.Objects, object)
		}
	}
	w.rack.SystemZones = plan.SystemZones(w.rack, w.cluster)
	return w
}

func (w *world) newGroup(name, instanceType string, least int) rack.NodeGroup {
	return rack.NodeGroup{
		Name: name, Status: rack.GroupActive, Sizes: rack.Sizes{Min: least, Max: 100}, CapacityType: rack.OnDemand,
		AMIType: "AL2023_x86_64_STANDARD", Role: "nodes", Subnets: []string{"subnet-" + name}, MaxUnavailable: 1,
		KubernetesVersion: "1.34", ReleaseVersion: "1.34.1-20251002",
		Labels: map[string]string{"team": "platform"}, Tags: map[string]string{"Rack": "prod"}, AutoScalingGroups: []string{"asg-" + name},
		Template: &rack.Template{ID: "lt-1", Version: "1", InstanceType: instanceType, Disk: params.NodeDisk.Of(w.rack.Values)},
	}
}

func (w *world) add(group rack.NodeGroup) {
	w.cluster.Groups = append(w.cluster.Groups, group)
	w.run(len(w.cluster.Groups)-1, group.Sizes.Min)
}

// run makes a group run that many Ready nodes.
func (w *world) run(i, nodes int) {
	group := &w.cluster.Groups[i]
	group.Sizes.Desired = nodes
	w.cluster.Nodes = slices.DeleteFunc(w.cluster.Nodes, func(node k8s.Node) bool { return node.Group() == group.Name })
	for n := range nodes {
		w.cluster.Nodes = append(w.cluster.Nodes, k8s.Node{
			Name: fmt.Sprintf("node-%d-%d", i, n), Ready: true, Labels: map[string]string{k8s.LabelNodeGroup: group.Name},
		})
	}
}

func (w *world) addPoolNodes(pool string, nodes int, labels ...string) {
	for n := range nodes {
		node := k8s.Node{Name: fmt.Sprintf("%s-%d", pool, n), Ready: true, Labels: pairs(labels...)}
		node.Labels[k8s.LabelNodePool] = pool
		w.cluster.Nodes = append(w.cluster.Nodes, node)
	}
}

func (w *world) object(id string) *rack.Object {
	i := slices.IndexFunc(w.cluster.Objects, func(object rack.Object) bool { return object.ID() == id })
	require.GreaterOrEqual(w.t, i, 0, id)
	w.cluster.Objects[i].Spec = maps.Clone(w.cluster.Objects[i].Spec)
	return &w.cluster.Objects[i]
}

func (w *world) input(request rack.Request) plan.Input {
	w.t.Helper()
	resolved, err := plan.Resolve(w.rack, request)
	require.NoError(w.t, err)
	return plan.Input{Rack: w.rack, After: resolved.After, Request: request, Preview: true}
}

func (w *world) plan(request rack.Request) plan.Plan {
	w.t.Helper()
	return plan.Build(w.input(request), w.cluster)
}

func setting(words ...string) rack.Request {
	return rack.Request{Kind: rack.KindSet, Params: pairs(words...)}
}

func (w *world) set(words ...string) plan.Plan {
	w.t.Helper()
	return w.plan(setting(words...))
}

func (w *world) reconcile() plan.Plan { return w.plan(rack.Request{Kind: rack.KindReconcile}) }

func (w *world) downgrade() plan.Plan {
	return w.plan(rack.Request{Kind: rack.KindVersion, Version: rack.Version{Major: 3, Minor: 25, Patch: 6}})
}

// outline is one line for each stage: its kind, and its targets where they are not node groups.
func outline(p plan.Plan) []string {
	var stages []string
	for _, step := range p.Steps {
		if step.Stage > len(stages) {
			stages = append(stages, string(step.Kind))
		}
		if !strings.HasPrefix(step.Target, "prod") {
			stages[step.Stage-1] += " " + step.Target
		}
	}
	return stages
}

func codes(findings []rack.Finding) []string {
	var found []string
	for _, finding := range findings {
		found = append(found, finding.Code)
	}
	return found
}

func riskCodes(risks []rack.Risk) []string {
	var found []string
	for _, risk := range risks {
		found = append(found, risk.Code)
	}
	return found
}

func message(t *testing.T, findings []rack.Finding, code string) string {
	t.Helper()
	i := slices.Index(codes(findings), code)
	require.GreaterOrEqual(t, i, 0, "no %s among %v", code, findings)
	return findings[i].Message
}

func specOf[Spec any](t *testing.T, step rack.Step) *Spec {
	t.Helper()
	spec, ok := any(steps.SpecOf(step)).(*Spec)
	require.True(t, ok, "the step is of kind %s", step.Kind)
	return spec
}
