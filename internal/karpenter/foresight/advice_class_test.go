package foresight

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

const (
	bottlerocket = `"amiSelectorTerms":[{"alias":"bottlerocket@v1.40.0"}],"blockDeviceMappings":[],`
	nodeConfig   = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config:\n"
)

func class(fields string) change { return config(`{"ec2NodeClass":{` + fields + `}}`) }

func userData(text string) string {
	quoted, _ := json.Marshal(text)
	return `"userData":` + string(quoted)
}

func archive(boundary, kind, part string) string {
	return userData("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"X\"\n\n--" + boundary + "\nContent-Type: " + kind + "\n\n" + part + "\n--" + boundary + "--\n")
}

func disks(entries ...string) string {
	for i, entry := range entries {
		device, size, _ := strings.Cut(entry, " ")
		entries[i] = `{"deviceName":"/dev/` + device + `","ebs":{"volumeSize":"` + size + `"}}`
	}
	return `"blockDeviceMappings":[` + strings.Join(entries, ",") + "]"
}

func TestClassesThatWillNotWorkAsMeant(t *testing.T) {
	t.Parallel()
	const ownBottlerocket, windows = `"amiSelectorTerms":[{"alias":"bottlerocket@v1.40.0"}],`, `"amiSelectorTerms":[{"alias":"windows2022@latest"}],`
	for _, c := range []struct {
		change     change
		code, says string
	}{
		{class(userData("#cloud-config\nruncmd: [SECRET]")), "user_data_ignored", "passed on as a NodeConfig"},
		{class(userData("#!/bin/bash\necho SECRET: b")), "user_data_ignored", "passed on as a NodeConfig"},
		{class(userData("\n#!/bin/bash\necho SECRET")), "user_data_ignored", "does not start with #!"},
		{class(userData("[settings.kubernetes]\nmax-pods = 5")), "user_data_ignored", "does not start with #!"},
		{class(archive("Y", "text/x-shellscript", "#!/bin/sh")), "user_data_ignored", "has no part"},
		{class(userData(nodeConfig + "      maxPods: 50")), "user_data_ignored", "overwrites maxPods"},
		{class(`"amiSelectorTerms":[{"alias":"al2@v20250915"}],` + archive("X", "application/node.eks.aws", nodeConfig)), "user_data_ignored", "reads no NodeConfig"},
		{class(bottlerocket + userData("[settings.kubernetes]\nmax-pods = 50\nkube-api-qsp = 'SECRET'")), "user_data_ignored", "settings.kubernetes.kube-api-qsp and settings.kubernetes.max-pods"},
		{class(bottlerocket + userData("[kernel]\nlockdown = 'SECRET'")), "user_data_ignored", "overwrites kernel"},
		{class(userData("#!/bin/sh\ntrue #" + strings.Repeat("a", 13500))), "user_data_near_limit", "16 KiB"},

		{class(`"kubelet":{"imageGCLowThresholdPercent":90}`), "node_cannot_join", "(90) is below imageGCHighThresholdPercent (85)"},
		{class(`"kubelet":{"evictionHard":{"memory.available":"0"}}`), "node_cannot_join", "memory.available"},
		{class(`"amiFamily":"AL2023","amiSelectorTerms":[{"name":"bottlerocket-aws-k8s-1.32-*"}]`), "node_cannot_join", "Bottlerocket images"},
		{class(`"amiFamily":"AL2","amiSelectorTerms":[{"ssmParameter":"/aws/service/eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended/image_id"}]`), "node_cannot_join", "AL2023 images"},
		{class(`"kubelet":{"clusterDNS":["kube-dns"]}`), "cluster_dns_invalid", "kube-dns"},

		{class(ownBottlerocket + disks("xvda 100Gi", "xvdb 20Gi")), "disk_on_wrong_device", "100Gi on /dev/xvda"},
		{class(disks("xvda 20Gi", "xvdb 200Gi")), "disk_on_wrong_device", "200Gi on /dev/xvdb"},
		{class(windows + `"detailedMonitoring":true`), "disk_on_wrong_device", "/dev/sda1, which has 50Gi"},
		{class(windows + disks("sda1 30Gi")), "root_disk_too_small", "50 GiB"},

		{class(bottlerocket + `"kubelet":{"podsPerCore":4}`), "field_ignored", "podsPerCore"},
		{class(`"capacityReservationSelectorTerms":[{"id":"cr-1"}]`), "field_ignored", "leave out reserved"},
		{change{"karpenter_instance_families": "t3", "karpenter_config": `{"ec2NodeClass":{"instanceStorePolicy":"RAID0"}}`}, "field_ignored", "local disks"},
		{requirements(`{"key":"karpenter.k8s.aws/instance-family","operator":"Exists","values":["m5"]}`), "field_ignored", "Exists reads none"},
		{config(`{"nodePool":{"template":{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"True"}}}}}`), "field_ignored", "lower case"},
		{requirements(`{"key":"team","operator":"In","values":["a","b"],"minValues":2}`), "min_values_not_met", "have 0"},
		{change{"build_node_enabled": "true"}, "ami_latest_no_freeze", "Pool build"},
	} {
		warnings, blockers := Review(given(t), given(t, c.change))
		found := find(t, append(warnings, blockers...), c.code)
		require.Contains(t, found.Message, c.says, c.change)
		require.NotContains(t, found.Message+found.Remedy, "SECRET")
	}
}

func TestSoundClassesGetNoWarning(t *testing.T) {
	t.Parallel()
	for _, sound := range []change{
		class(userData("#!/bin/bash\n# /etc/eks/bootstrap.sh is gone\nsysctl -w vm.swappiness=1\n")),
		class(archive("X", "text/cloud-config", "#cloud-config\nruncmd: []")),
		class(`"kubelet":{"maxPods":4,"evictionHard":{"memory.available":"0%"}},` + userData(nodeConfig+"      maxPods: 4\n      registryPullQPS: 10")),
		class(bottlerocket + userData("[settings.kubernetes]\ncluster-name = 'mine'\nkube-api-qps = 30\n[settings.kubernetes.node-labels]\na = 'b'\n[settings.kernel.sysctl]\n'vm.x' = '1'")),
		class(disks("xvda 20Gi", "xvdb 200Gi") + "," + userData("#!/bin/bash\nmount /dev/xvdb /data")),
		class(`"kubelet":{"maxPods":110},"ipPrefixCount":1`),
		class(`"amiFamily":"AL2023","amiSelectorTerms":[{"name":"amazon-eks-node-al2023-x86_64-standard-1.32-*"}]`),
		{"karpenter_node_os": "bottlerocket", "karpenter_node_disk": "100"},
		requirements(onDemand + "," + archIn + `["amd64"]},{"key":"topology.kubernetes.io/zone","operator":"Exists","minValues":3}`),
	} {
		warnings, blockers := Review(given(t), given(t, sound))
		require.Empty(t, append(warnings, blockers...), sound)
	}
}

// The first release stored these, and the change that corrects them is reviewed against them.
func TestAClassThatCrashesTheControllerCanBeCorrected(t *testing.T) {
	t.Parallel()
	for _, stored := range []string{`"kubelet":{"evictionHard":{"memory.available":""}}`, `"blockDeviceMappings":[{"deviceName":"/dev/xvda"},{}]`, bottlerocket + `"userData":"echo"`} {
		before := given(t)
		before.Values["karpenter_config"] = `{"ec2NodeClass":{` + stored + `}}`
		_, blockers := Review(rendered(t, before), given(t))
		require.Empty(t, blockers)
	}
}

func TestAChangeThatStrandsRunningPods(t *testing.T) {
	t.Parallel()
	running := func(changes ...change) Input {
		in := given(t, changes...)
		in.Scope.Workloads = true
		in.Cluster.Nodes = []k8s.Node{{Name: "n", Labels: map[string]string{karpv1.NodePoolLabelKey: "workload"}}}
		in.Cluster.Pods = []k8s.Pod{{
			Namespace: "shop", Name: "web-1", Node: "n", Owner: k8s.Owner{Kind: "Deployment", Name: "web"},
			Needs: k8s.Needs{NodeSelector: map[string]string{corev1.LabelArchStable: "amd64"}, Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}},
		}}
		return in
	}
	review := func(changes ...change) []rack.Finding {
		warnings, _ := Review(running(), running(changes...))
		return warnings
	}
	tainted := change{"karpenter_node_taints": "team=ml:NoSchedule"}
	for says, c := range map[string]change{
		"team=ml:NoSchedule is not tolerated": tainted, "do not meet the node selector": {"karpenter_arch": "arm64"}, "too small": {"karpenter_instance_sizes": "medium,large"},
	} {
		message := find(t, review(c), "pods_stranded").Message
		require.Contains(t, message, "Deployment shop/web")
		require.Contains(t, message, says)
	}
	require.NotContains(t, codes(review(tainted, pools(`{"name":"general"}`))), "pods_stranded")
}

func TestAPlanShowsTheBudgetsOfAnEmptyPool(t *testing.T) {
	t.Parallel()
	pool := WeekOfBudgets(given(t, budgets(`{"nodes":"10%"},`+freeze)).Objects, nil, monday).Pools[0]
	require.True(t, pool.Empty)
	intervals := pool.Reasons[0].Intervals
	require.Equal(t, []int{10, 0}, []int{*intervals[0].Allowed, *intervals[1].Allowed})
}

func TestPlacementFindsEachTemplateOfACustomResource(t *testing.T) {
	t.Parallel()
	placed, err := Place(given(t), `
kind: RayJob
metadata: {name: train}
spec:
  rayClusterSpec:
    headGroupSpec:
      template: {spec: {nodeSelector: {kubernetes.io/arch: arm64}, containers: [{name: head}]}}
    workerGroupSpecs:
      - template: {spec: {containers: [{name: worker}]}}`)
	require.NoError(t, err)
	require.Equal(t, "RayJob/train (spec.rayClusterSpec.headGroupSpec.template.spec)", placed.Workload)
	require.NotNil(t, placed.Pools[0].RuledOutBy)
	require.Contains(t, find(t, placed.Warnings, "other_workloads").Message, "workerGroupSpecs[0].template.spec")
}
