package convert

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

const (
	linux    = `{"key":"kubernetes.io/os","operator":"In","values":["linux"]}`
	amd64    = `{"key":"kubernetes.io/arch","operator":"In","values":["amd64"]}`
	onDemand = `{"key":"karpenter.sh/capacity-type","operator":"In","values":["on-demand"]}`
	modern   = `{"key":"karpenter.k8s.aws/instance-category","operator":"In","values":["c","m","r"]},` +
		`{"key":"karpenter.k8s.aws/instance-generation","operator":"Gt","values":["2"]}`
	neverShrinks = `"disruption":{"consolidateAfter":"Never","consolidationPolicy":"WhenEmpty"}`
	defaultEBS   = `"ebs":{"encrypted":true,"volumeSize":"20Gi","volumeType":"gp3"}`
	defaultDisk  = `"blockDeviceMappings":[{"deviceName":"/dev/xvda",` + defaultEBS + `}],`
	oldMetadata  = `"metadataOptions":{"httpPutResponseHopLimit":2,"httpTokens":"required"}`
)

var conversions = []struct {
	name, text, source, want string
	notes                    []string // among others, as "action from to"
}{
	{
		"a Provisioner's requirements alone",
		"spec:\n  requirements:\n    - key: node.kubernetes.io/instance-type\n      operator: In\n      values: [\"c5.large\"]\n",
		"v1alpha5 Provisioner",
		`{"nodePool":{` + neverShrinks + `,"template":{"spec":{"expireAfter":"Never","requirements":[
			{"key":"node.kubernetes.io/instance-type","operator":"In","values":["c5.large"]},` + linux + `,` + amd64 + `,` + onDemand + `]}}}}`,
		[]string{
			"moved spec.requirements nodePool.template.spec.requirements", "defaulted  nodePool.template.spec.requirements[3]",
			"defaulted  nodePool.template.spec.expireAfter", "defaulted  nodePool.disruption.consolidateAfter",
		},
	},
	{
		"a whole Provisioner with its template", `
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: default, resourceVersion: "12"}
spec:
  labels: {billing: 010, gpu: no, karpenter.sh/provisioner-name: default}
  annotations: {karpenter.sh/do-not-consolidate: true}
  requirements:
  - {key: karpenter.k8s.aws/instance-pods, operator: Gt, values: [20]}
  - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
  startupTaints: [{key: example.com/agent, value: on, effect: NoExecute}]
  kubeletConfiguration: {containerRuntime: containerd, maxPods: 110}
  limits: {resources: {cpu: 1000, memory: 1000Gi}}
  ttlSecondsAfterEmpty: 30
  ttlSecondsUntilExpired: 2592000
  providerRef: {name: default}
  wieght: 3
status: {resources: {cpu: 4}}
---
apiVersion: karpenter.k8s.aws/v1alpha1
kind: AWSNodeTemplate
spec:
  amiFamily: Bottlerocket
  subnetSelector: {karpenter.sh/discovery: old}
  tags: {Name: old, team: web}
---
kind: ConfigMap`,
		"v1alpha5 Provisioner and v1alpha1 AWSNodeTemplate",
		`{"ec2NodeClass":{"amiSelectorTerms":[{"alias":"bottlerocket@latest"}],"kubelet":{"maxPods":110},"tags":{"team":"web"},
			"blockDeviceMappings":[{"deviceName":"/dev/xvda","ebs":{"encrypted":true,"volumeSize":"4Gi","volumeType":"gp3"}},{"deviceName":"/dev/xvdb",` + defaultEBS + `}],` + oldMetadata + `},
		"nodePool":{"disruption":{"consolidateAfter":"30s","consolidationPolicy":"WhenEmpty"},"limits":{"cpu":"1000","memory":"1000Gi"},
		"template":{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"},"labels":{"billing":"010","gpu":"no"}},
		"spec":{"expireAfter":"2592000s","startupTaints":[{"key":"example.com/agent","value":"on","effect":"NoExecute"}],
		"requirements":[{"key":"karpenter.sh/capacity-type","operator":"In","values":["spot"]},` + linux + `,` + amd64 + `,` + modern + `]}}}}`,
		[]string{
			"dropped metadata.name ", "dropped spec.requirements[0] ", "dropped spec.kubeletConfiguration.containerRuntime ", "dropped spec.providerRef ",
			"dropped spec.wieght ", "dropped spec.subnetSelector ", "dropped spec.tags.Name ", "dropped ConfigMap ",
			"moved spec.limits.resources nodePool.limits", "moved spec.ttlSecondsAfterEmpty nodePool.disruption.consolidateAfter",
		},
	},
	{
		"an inline provider",
		`spec: {consolidation: {enabled: yes}, weight: 0, provider: {amiSelector: {aws-ids: "ami-1, ami-2"}, launchTemplate: old}}`,
		"v1alpha5 Provisioner and v1alpha1 AWSNodeTemplate",
		`{"ec2NodeClass":{"amiFamily":"AL2","amiSelectorTerms":[{"id":"ami-1"},{"id":"ami-2"}],` + defaultDisk + oldMetadata + `},
		"nodePool":{"disruption":{"consolidateAfter":"0s","consolidationPolicy":"WhenEmptyOrUnderutilized"},
		"template":{"spec":{"expireAfter":"Never","requirements":[` + linux + `,` + amd64 + `,` + onDemand + `,` + modern + `]}}}}`,
		[]string{"dropped spec.weight ", "dropped spec.provider.launchTemplate "},
	},
	{
		"a v1beta1 NodePool", `
apiVersion: karpenter.sh/v1beta1
kind: NodePool
spec:
  disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: 168h, budgets: [{nodes: 2}]}
  template:
    spec:
      nodeClassRef: {apiVersion: karpenter.k8s.aws/v1beta1, name: default}
      kubelet: {podsPerCore: 2}
      requirements: [{key: example.com/tier, operator: In, values: [on, 010], minValues: 2, note: x}]`,
		"v1beta1 NodePool",
		`{"ec2NodeClass":{"kubelet":{"podsPerCore":2}},"nodePool":{"disruption":{"budgets":[{"nodes":"2"}],"consolidateAfter":"0s","consolidationPolicy":"WhenEmptyOrUnderutilized"},
		"template":{"spec":{"expireAfter":"168h","requirements":[{"key":"example.com/tier","operator":"In","values":["on","010"],"minValues":2}]}}}}`,
		[]string{"moved spec.disruption.expireAfter nodePool.template.spec.expireAfter", "dropped spec.template.spec.requirements[0].note "},
	},
	{
		"a v1 NodePool with no template",
		"apiVersion: karpenter.sh/v1\nkind: NodePool\nspec:\n  disruption:\n    consolidateAfter: 2m\n  replicas: 3",
		"v1 NodePool",
		`{"nodePool":{"disruption":{"consolidateAfter":"2m","consolidationPolicy":"WhenEmptyOrUnderutilized"},"template":{"spec":{"expireAfter":"720h"}}}}`,
		[]string{"defaulted  nodePool.limits", "defaulted  nodePool.template.spec.requirements", "dropped spec.replicas "},
	},
	{
		"a disruption block changes nothing else",
		"disruption:\n  consolidationPolicy: WhenEmptyOrUnderutilized\n  consolidateAfter: 20m\n  budgets:\n  - {nodes: 0, schedule: 0 6 * * 1-5, duration: 9h, reasons: [Drifted]}",
		"v1 NodePool",
		`{"nodePool":{"disruption":{"consolidationPolicy":"WhenEmptyOrUnderutilized","consolidateAfter":"20m",
		"budgets":[{"nodes":"0","schedule":"0 6 * * 1-5","duration":"9h","reasons":["Drifted"]}]}}}`, nil,
	},
	{
		"a class whose family contradicts its alias",
		"apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec:\n  amiSelectorTerms: [{alias: al2023@v20240807}]\n  amiFamily: AL2\n  role: old",
		"v1 EC2NodeClass",
		`{"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2023@v20240807"}],` + defaultDisk + `"metadataOptions":{"httpPutResponseHopLimit":1,"httpTokens":"required"}}}`,
		[]string{"dropped spec.amiFamily ", "dropped spec.role "},
	},
	{
		"the CDK's earlier fields",
		`{labels: {type: 'batch'}, limits: {cpu: 2.5, "nvidia.com/gpu": 4}, weight: 20, consolidation: {enabled: false}, ttlSecondsAfterEmpty: 0,
		requirements: [{key: 'kubernetes.io/arch', op: 'In', vals: ['amd64']},],}`,
		"CDK NodePoolSpec",
		`{"nodePool":{"weight":20,"limits":{"cpu":"2.5","nvidia.com/gpu":"4"},"disruption":{"consolidateAfter":"0s","consolidationPolicy":"WhenEmpty"},
		"template":{"metadata":{"labels":{"type":"batch"}},"spec":{"expireAfter":"Never","requirements":[` + amd64 + `]}}}}`,
		[]string{"moved labels nodePool.template.metadata.labels", "dropped consolidation.enabled "},
	},
	{
		"the CDK's later fields",
		`{"taints":[{"key":"a","effect":"NoSchedule"}],"disruption":{"expireAfter":"Never"}}`,
		"CDK NodePoolSpec",
		`{"nodePool":{"disruption":{"consolidateAfter":"0s","consolidationPolicy":"WhenEmptyOrUnderutilized"},
		"template":{"spec":{"expireAfter":"Never","taints":[{"key":"a","effect":"NoSchedule"}]}}}}`,
		[]string{"defaulted  nodePool.disruption.consolidationPolicy"},
	},
}

func requireValid(t *testing.T, conversion Conversion) {
	t.Helper()
	values, problems := params.Set(rack.Settings{}, conversion.Params)
	require.Empty(t, append(problems, karpenter.Validate(rack.Settings{}, rack.Settings{Values: values})...))
	require.Equal(t, conversion.Params, map[string]string(values))
}

func TestConvert(t *testing.T) {
	t.Parallel()
	for _, c := range conversions {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			conversion, err := Convert(c.text)
			require.NoError(t, err)
			require.Equal(t, c.source, conversion.Source)
			require.JSONEq(t, c.want, conversion.Params["karpenter_config"])
			requireValid(t, conversion)
			var notes []string
			for _, note := range conversion.Notes {
				notes = append(notes, note.Action+" "+note.From+" "+note.To)
			}
			require.Subset(t, notes, c.notes)

			fromWindows, err := Convert("\uFEFF" + strings.ReplaceAll(c.text, "\n", "\r\n"))
			require.NoError(t, err)
			require.Equal(t, conversion, fromWindows)

			again, err := Convert(conversion.Params["karpenter_config"])
			require.NoError(t, err)
			require.Equal(t, conversion.Params, again.Params)
		})
	}
}

var refusals = []struct{ text, path, says string }{
	{`{consolidation: {enabled: true}, ttlSecondsAfterEmpty: 30}`, "ttlSecondsAfterEmpty", "mutually exclusive"},
	{`{kind: Provisioner, spec: {consolidation: {enabled: true}, ttlSecondsAfterEmpty: 0}}`, "spec.ttlSecondsAfterEmpty", "mutually exclusive"},
	{`{consolidation: {enabled: true}, disruption: {consolidationPolicy: WhenEmpty}}`, "consolidation.enabled", "mutually exclusive"},
	{`{ttlSecondsAfterEmpty: 5, disruption: {consolidateAfter: 9s}}`, "ttlSecondsAfterEmpty", "mutually exclusive"},
	{`{ttlSecondsUntilExpired: 5, disruption: {expireAfter: 9h}}`, "ttlSecondsUntilExpired", "mutually exclusive"},
	{`disruption: {consolidationPolicy: WhenUnderutilized, consolidateAfter: 30s}`, "disruption.consolidateAfter", "cannot be set"},
	{`{weight: 1, disruption: {consolidateAfter: 30s}}`, "disruption.consolidateAfter", "which is the default"},
	{`ttlSecondsAfterEmpty: 030`, "ttlSecondsAfterEmpty", "leading zero"},
	{`ttlSecondsAfterEmpty: 30s`, "ttlSecondsAfterEmpty", "whole number"},
	{`ttlSecondsUntilExpired: -1`, "ttlSecondsUntilExpired", "between 0"},
	{`consolidation: true`, "consolidation", "expected an object"},
	{`disruption: {expireAfter: 30d}`, "disruption.expireAfter", "720h"},
	{`spec: {weight: 500}`, "spec.weight", "100"},
	{`spec: {limits: {resources: {memory: 4GB}}}`, "spec.limits.resources.memory", "not a quantity"},
	{`spec: {requirements: [{key: a, operator: Gt}]}`, "spec.requirements[0].values", "exactly one"},
	{`spec: {requirements: {key: a}}`, "spec.requirements", "expected a list"},
	{`disruption: {budgets: [{nodes: 0, schedule: 0 6 * * sat-sun, duration: 1h}]}`, "disruption.budgets[0].schedule", "sat,sun"},
	{`{kind: EC2NodeClass, spec: {amiSelectorTerms: [{alias: al2023@@latest}]}}`, "spec.amiSelectorTerms[0].alias", "exactly one @"},
	{`{apiVersion: karpenter.sh/v1, kind: Provisioner, spec: {}}`, "apiVersion", "no kind Provisioner"},
	{`{apiVersion: example.com/v1, kind: NodePool, spec: {}}`, "apiVersion", "no kind NodePool"},
	{`{kind: provisioner, spec: {}}`, "kind", `must be written Provisioner`},
	{`{kind: Nodepool, spec: {weight: 1}}`, "kind", "letter case"},
	{"{kind: NodePool, spec: {weight: 1}}\n---\n{kind: Ec2NodeClass, spec: {userData: x}}", "kind", "must be written EC2NodeClass"},
	{`{kind: NodeClaim, spec: {}}`, "kind", "is not one of Provisioner, NodePool"},
	{`kind: NodePool`, "spec", "needs a spec"},
	{"spec: {weight: 1}\n---\nspec: {weight: 2}", "", "2 pools"},
	{`spec: {template: {spec: {nodeSelector: {a: b}}}}`, "", "a workload"},
	{`metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}`, "metadata", "a pod's or a node's"},
	{`budgets: [{nodes: 5%}]`, "budgets", "under `disruption:`"},
	{`{consolidationPolicy: WhenEmpty, consolidateAfter: 5m}`, "consolidateAfter", "under `disruption:`"},
	{`[{key: kubernetes.io/arch, operator: In, values: [arm64]}]`, "", "under `requirements:`"},
	{`colour: blue`, "", "no Provisioner"},
	{"spec:\n  weight: 1\n  limits: a: b\n", "", "line 3"},
}

func TestConvertRefuses(t *testing.T) {
	t.Parallel()
	for _, c := range refusals {
		t.Run(c.text, func(t *testing.T) {
			t.Parallel()
			_, err := Convert(c.text)
			refusal, ok := errors.AsType[*rack.Error](err)
			require.True(t, ok, err)
			require.Equal(t, rack.CodeInvalid, refusal.Code)
			require.Equal(t, c.path, refusal.Problems[0].Path, err)
			require.Contains(t, refusal.Problems[0].Message, c.says)
		})
	}
}

func FuzzConvert(f *testing.F) {
	for _, c := range conversions {
		f.Add(c.text)
	}
	for _, c := range refusals {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		conversion, err := Convert(text)
		if err != nil {
			require.Equal(t, rack.CodeInvalid, rack.CodeOf(err))
			return
		}
		requireValid(t, conversion)
	})
}
