package foresight

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

const podSpec = `{"nodeSelector":{"node.kubernetes.io/instance-type":"m5.large"},"containers":[{"name":"web","env":[{"name":"PORT","value":80}]}],` +
	`"volumes":[{"name":"key","secret":{"defaultMode":0400}}]}`

var workloads = map[string]string{
	podSpec: "Pod",
	"{kind: pod, spec: {nodeSelector: {node.kubernetes.io/instance-type: m5.large}}}":                                                  "pod",
	"spec:\n  template:\n    spec:\n      nodeSelector:\n        node.kubernetes.io/instance-type: m5.large\n":                         "Pod",
	"\uFEFFkind: Pod\r\nmetadata:\r\n  name: web\r\n  creationTimestamp: null\r\nspec: " + podSpec + "\r\n":                            "Pod/web",
	"{\n\t\"kind\": \"StatefulSet\",\n\t\"metadata\": {\"name\": \"db\"},\n\t\"spec\": {\"template\": {\"spec\": " + podSpec + "}}\n}": "StatefulSet/db",
	"kind: CronJob\nmetadata: {name: 010}\nspec: {jobTemplate: {spec: {template: {spec: " + podSpec + "}}}}":                           "CronJob/010",
	"kind: List\nitems:\n- {kind: Service, spec: {}}\n- {kind: Job, spec: {template: {spec: " + podSpec + "}}}":                        "Job",
	"---\nkind: PersistentVolumeClaim\nspec: {resources: {requests: {storage: 1Gi}}}\n---\n# none\n---\n" +
		"kind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: " + podSpec + "}}\n---\n": "Deployment/web",
}

func TestPlaceReadsWorkloadsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	in := given(t)
	for text, name := range workloads {
		placement := place(t, in, text)
		require.Equal(t, name, placement.Workload)
		require.Equal(t, []string{"m5.large"}, names(placement.Pools[0]), text)
		require.Empty(t, placement.Warnings, text)
	}
}

func TestPlaceKeepsUnquotedValuesAsTyped(t *testing.T) {
	t.Parallel()
	in := given(t, change{"karpenter_node_labels": "a=on,b=010,c=1.10"})
	require.NotEmpty(t, place(t, in, "nodeSelector: {a: on, c: 1.10}\n"+affinity(`{key: b, operator: In, values: [no, 010]}`)).Pools[0].InstanceTypes)
}

func TestPlaceWarnsOfWhatItLeavesOut(t *testing.T) {
	t.Parallel()
	in := given(t)
	for text, want := range map[string][2]string{
		"{containers: [{}], nodeselector: {a: b}}":                                 {"unknown_field", "nodeselector"},
		"spec: {nodeSelector: {a: b}, template: {spec: {containers: [{}]}}}":       {"unknown_field", "spec.nodeSelector"},
		"{containers: [{resources: {request: {cpu: 1}}}]}":                         {"unknown_field", "containers[0].resources.request"},
		"{containers: [{}], topologySpreadConstraints: [{maxSkew: 1}]}":            {"not_evaluated", "topology spread"},
		limited("memory", "512m"):                                                  {"request_without_unit", "512m of memory"},
		limited("ephemeral-storage", "20"):                                         {"request_without_unit", "20 of ephemeral-storage"},
		podSpec + "\n---\n{kind: Pod, metadata: {name: b}, spec: " + podSpec + "}": {"other_workloads", "Pod/b"},
	} {
		require.Contains(t, find(t, place(t, in, text).Warnings, want[0]).Message, want[1])
	}
	in.Values = nil
	find(t, place(t, in, podSpec).Warnings, "karpenter_off")
}

var badPods = map[string]string{
	"kind: Service\nspec: {ports: []}":                           "holds no pod",
	"nodeSelector:\n  a: b\n c: d":                               "line 3",
	"nodeSelector: [a]":                                          "nodeSelector: expected an object",
	"nodeSelector: {a: “b”}":                                     "not a label value",
	"containers: [null]":                                         "containers[0]: expected an object",
	"tolerations: [{key: a, effect: noschedule}]":                "tolerations[0]: effect",
	"tolerations: [{key: a, operator: exists}]":                  "tolerations[0]: operator",
	"tolerations: [{effect: NoSchedule}]":                        "needs operator Exists",
	"resources: {requests: {cpu: 2}, limits: {cpu: 1}}":          "between 0 and its limit",
	limited("memory", "4GB"):                                     `limits.memory: "4GB" is not a quantity`,
	limited("memory", "1e999999999"):                             "not a quantity",
	limited("nvidia.com/gpu", "0.5"):                             "only whole numbers of nvidia.com/gpu",
	limited("cpu", "-1"):                                         "between 0 and its limit",
	affinity(`{key: a, operator: Gt}`):                           "matchExpressions[0]: operator Gt takes exactly one",
	affinity(`{key: a, operator: Lt, values: [4Gi]}`):            "whole number",
	affinity(`{key: a, operator: In}`):                           "needs values",
	affinity(`{key: a, operator: Exists, values: [b]}`):          "takes no values",
	affinity(`{key: a, operator: in, values: [b]}`):              "is not one of",
	affinity(strings.Repeat(`{key: a, operator: Exists},`, 201)): "more than 200",
}

func TestPlaceRefusesBadPods(t *testing.T) {
	t.Parallel()
	in := given(t)
	for text, want := range badPods {
		_, err := Place(in, text)
		require.Equal(t, rack.CodeInvalid, rack.CodeOf(err), text)
		require.ErrorContains(t, err, want)
	}
}

func FuzzPlace(f *testing.F) {
	for _, seeds := range []map[string]string{workloads, badPods} {
		for text := range seeds {
			f.Add(text)
		}
	}
	in := given(f, pools(`{"name":"gpu","instance_families":"g6f","dedicated":true}`), overlays(overlayOn("a", "g6f", `"capacity":{"nvidia.com/gpu":"1"}`)))
	f.Fuzz(func(t *testing.T, text string) {
		placement, err := Place(in, text)
		if err != nil {
			require.Equal(t, rack.CodeInvalid, rack.CodeOf(err))
		}
		for _, p := range placement.Pools {
			require.Equal(t, p.RuledOutBy == nil, len(p.InstanceTypes) > 0)
		}
	})
}
