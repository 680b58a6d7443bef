package foresight

import (
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
)

// ignoredFields are those that Karpenter accepts, and that do nothing where they stand.
func (f *fleet) ignoredFields(p *pool) (findings []finding) {
	add := func(ignored bool, field, why, remedy string) {
		if ignored {
			findings = append(findings, newFinding("field_ignored", p.id(), "Pool %s's %s has no effect, since %s.", p.name, field, why).about(field).withFix(remedy, nil))
		}
	}
	kubelet, family := ptr.Deref(p.class.Kubelet, awsv1.KubeletConfiguration{}), p.family()
	custom := family == awsv1.AMIFamilyCustom
	add(custom && (p.class.Kubelet != nil || p.class.InstanceStorePolicy != nil) && !strings.Contains(ptr.Deref(p.class.UserData, ""), "kube"), "kubelet or instanceStorePolicy",
		"amiFamily Custom passes neither to the node, though Karpenter sizes nodes by them", "Make the same settings in the user data.")
	add(ptr.Deref(kubelet.PodsPerCore, 0) > 0 && !karpenter.Family(family).FeatureFlags().PodsPerCoreEnabled, "kubelet.podsPerCore",
		family+" has no such setting", "Use kubelet.maxPods.")
	add(len(kubelet.ClusterDNS) > 1 && family != awsv1.AMIFamilyAL2023 && !custom, "second kubelet.clusterDNS",
		"Karpenter gives "+family+" only the first", "Keep one address.")
	add(kubelet.EvictionMaxPodGracePeriod != nil && len(kubelet.EvictionSoft) == 0, "kubelet.evictionMaxPodGracePeriod",
		"it is only for soft evictions, and there is no evictionSoft", "Add a soft threshold, or remove it.")
	add(len(p.class.CapacityReservationSelectorTerms) > 0 && !p.requirements.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeReserved), "capacityReservationSelectorTerms",
		"its capacity types leave out reserved", "Add reserved to the requirement on "+karpv1.CapacityTypeLabelKey+".")
	if p.class.InstanceStorePolicy != nil && f.types != nil {
		s := f.supplyOf(p)
		add(!s.selected.empty() && s.selected.types.filter(func(i int) bool { return s.types[i].LocalNVMeGB > 0 }).empty(), "instanceStorePolicy",
			"none of its instance types has local disks", "Allow types such as m6id, or remove it.")
	}
	for _, r := range p.Template.Spec.Requirements {
		add(len(r.Values) > 0 && (r.Operator == corev1.NodeSelectorOpExists || r.Operator == corev1.NodeSelectorOpDoesNotExist), "list of values for "+r.Key,
			"operator "+string(r.Operator)+" reads none", "Use In or NotIn.")
	}
	for _, term := range p.class.AMISelectorTerms {
		add(term.Owner != "" && term.SSMParameter != "", "owner of "+term.SSMParameter, "an SSM parameter names one image", "Remove the owner.")
	}
	const disrupt, scaleDown = karpv1.DoNotDisruptAnnotationKey, "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	value, annotated := p.Template.Annotations[disrupt]
	add(annotated && value != "true" && value != "false", "annotation "+disrupt, "Karpenter reads only true, in lower case", "Write true.")
	add(p.Template.Annotations[scaleDown] == "true" && value != "true", "annotation "+scaleDown, "only Cluster Autoscaler reads it", "Use "+disrupt+".")
	return findings
}
