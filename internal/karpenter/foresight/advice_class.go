package foresight

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/karpenter"
)

func (f *fleet) classFindings(p *pool) (findings []finding) {
	if kubelet := p.class.Kubelet; kubelet != nil && kubelet.MaxPods != nil && *kubelet.MaxPods < 4 {
		findings = append(findings, newFinding("no_room_for_pods", p.id(), "Pool %s's nodes take %d pods at most, which DaemonSets will use up.", p.name, *kubelet.MaxPods).
			withFix("Raise kubelet.maxPods, or remove it.", nil))
	} else if kubelet != nil && f.types != nil {
		s := f.supplyOf(p)
		cpu, memory := s.allocatable[corev1.ResourceCPU], s.allocatable[corev1.ResourceMemory]
		if !s.selected.empty() && s.selected.types.filter(func(i int) bool { return cpu[i] > 0 && memory[i] > 0 }).empty() {
			findings = append(findings, newFinding("no_room_for_pods", p.id(), "Pool %s's kubelet settings reserve all the cpu or memory of every node.", p.name).
				withFix("Reserve less.", nil))
		}
	}
	if p.family() == awsv1.AMIFamilyAL2 && p.alias() != "" {
		findings = append(findings, newFinding("ami_family_retired", p.id(), "Pool %s uses Amazon Linux 2, which has no AMI for Kubernetes 1.33 or later.", p.name).
			withFix("Move to an al2023 alias, once any userData suits it.", nil))
	}
	return findings
}

// The kubelet's own thresholds for removing images, in percent.
const defaultImageGCLow, defaultImageGCHigh = 80, 85

// stockImages recognise the names and SSM parameters of the images that AWS publishes.
var stockImages = []struct {
	family string
	name   *regexp.Regexp
}{
	{awsv1.AMIFamilyAL2023, regexp.MustCompile(`^amazon-eks-node-al2023-|/amazon-linux-2023/`)},
	{awsv1.AMIFamilyAL2, regexp.MustCompile(`^amazon-eks-(arm64-|gpu-)?node-1\.|/amazon-linux-2(-gpu|-arm64)?/`)},
	{awsv1.AMIFamilyBottlerocket, regexp.MustCompile(`^bottlerocket-aws-k8s-|^/aws/service/bottlerocket/`)},
	{"Windows", regexp.MustCompile(`(^|/)Windows_Server-`)},
}

// joinFindings are the settings under which an instance launches, is paid for, and never becomes a node.
func (p *pool) joinFindings() (findings []finding) {
	add := func(subject, remedy, format string, args ...any) {
		findings = append(findings, newFinding("node_cannot_join", p.id(), "Pool %s's nodes will not join the cluster: %s.", p.name, fmt.Sprintf(format, args...)).
			about(subject).withFix(remedy, nil))
	}
	if options := p.class.MetadataOptions; options != nil && ptr.Deref(options.HTTPEndpoint, "") == "disabled" {
		add("metadata", "Enable it. To keep pods from it, require tokens and set the hop limit to 1.",
			"metadataOptions.httpEndpoint is disabled, and a node gets its user data and its role's credentials from there")
	}
	if p.family() == awsv1.AMIFamilyCustom {
		if strings.TrimSpace(ptr.Deref(p.class.UserData, "")) == "" {
			add("custom", "Name the image's real family, or write the bootstrap yourself.",
				"under amiFamily Custom, Karpenter adds no bootstrap, and there is no userData, so only an image that knows the cluster by itself could")
		}
		return findings // the rest goes by what Karpenter generates
	}
	for _, term := range p.class.AMISelectorTerms {
		for _, stock := range stockImages {
			if selected := term.Name + term.SSMParameter; stock.name.MatchString(selected) && stock.family != windowsYear.ReplaceAllString(p.family(), "") {
				add(selected, "Select an image of that family, or change amiFamily.",
					"%s selects %s images, which do not read the bootstrap that Karpenter writes for amiFamily %s", selected, stock.family, p.family())
			}
		}
	}
	kubelet := ptr.Deref(p.class.Kubelet, awsv1.KubeletConfiguration{})
	if low, high := ptr.Deref(kubelet.ImageGCLowThresholdPercent, defaultImageGCLow), ptr.Deref(kubelet.ImageGCHighThresholdPercent, defaultImageGCHigh); low >= high {
		add("images", "Set both, with the low one lower.",
			"the kubelet does not start unless imageGCLowThresholdPercent (%d) is below imageGCHighThresholdPercent (%d), and one that is not set has its default", low, high)
	}
	for _, signal := range sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(kubelet.EvictionHard)), maps.Keys(kubelet.EvictionSoft))) {
		if notPositive(kubelet.EvictionHard[signal]) || notPositive(kubelet.EvictionSoft[signal]) || kubelet.EvictionSoftGracePeriod[signal].Duration < 0 {
			add(signal, "Write 0% to turn a threshold off.", "the kubelet does not start with an eviction threshold of zero or less, or a negative grace period, as %s has", signal)
		}
	}
	for _, address := range kubelet.ClusterDNS {
		if _, err := netip.ParseAddr(address); err != nil {
			findings = append(findings, newFinding("cluster_dns_invalid", p.id(), "Pool %s's kubelet.clusterDNS has %.60q, which is no IP address, so its pods may have no DNS.", p.name, address).
				about(address).withFix("Give the address of the cluster's DNS service, or remove the field.", nil))
		}
	}
	return findings
}

var windowsYear = regexp.MustCompile(`20(19|22|25)$`)

func notPositive(threshold string) bool {
	if !karpenter.IsThreshold(threshold) {
		return false
	}
	quantity, err := resource.ParseQuantity(threshold) // a percentage is none
	return err == nil && quantity.Sign() <= 0
}

// addressFindings compares maxPods with the addresses that the VPC CNI has for pods, unless it delegates prefixes.
func (f *fleet) addressFindings(p *pool) []finding {
	if f.types == nil || p.class.Kubelet == nil || p.class.Kubelet.MaxPods == nil || ptr.Deref(p.class.IPPrefixCount, 0) > 0 ||
		!karpenter.Family(p.family()).FeatureFlags().SupportsENILimitedPodDensity {
		return nil
	}
	s := f.supplyOf(p)
	packed, addresses := s.capacity[corev1.ResourcePods], f.types.capacity[corev1.ResourcePods]
	var short []string
	for i := range s.selected.types.filter(func(i int) bool { return packed[i] > addresses[i] }).all() {
		short = append(short, fmt.Sprintf("%s (%s)", s.types[i].Name, describeAmount(corev1.ResourcePods, addresses[i])))
	}
	if short == nil {
		return nil
	}
	return []finding{newFinding("max_pods_above_addresses", p.id(),
		"Pool %s packs up to %d pods on a node, but these types have IP addresses for fewer, and the rest would never start: %s.",
		p.name, *p.class.Kubelet.MaxPods, list(short, "and")).reaching(len(short)).
		withFix("Remove kubelet.maxPods, or use larger types. It is harmless if the VPC CNI delegates prefixes, or if pods get their addresses elsewhere.", nil)}
}
