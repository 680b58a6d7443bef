package fit

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

func (j *judge) futureNodeSet(growth Growth, seen samples) *nodeSet {
	group, from := growth.Group, source{group: growth.Model.Name}
	var model *sample
	if from.group != "" {
		model = seen[from]
	} else {
		from.group = group.Name
	}
	s := &nodeSet{count: growth.Nodes, doubt: growth.Doubt}
	var labels map[string]string
	labels, s.unknown = j.newLabels(group, model)
	s.Node = k8s.Node{Name: group.Name, Labels: labels, Taints: group.Taints}.Kube()
	j.size(s, growth, model)

	daemons, guessed := seen.daemons(from)
	for _, daemon := range daemons {
		// A DaemonSet may be meant for one kind of machine.
		daemon.guessed = guessed || group.InstanceType() != growth.Model.InstanceType()
		s.residents = append(s.residents, daemon)
	}
	return s
}

// size takes a new node's allocatable resources from the model, as far as they are the same machine.
func (j *judge) size(s *nodeSet, growth Growth, model *sample) {
	group, old := growth.Group, growth.Model
	disk := group.DiskSize()
	if group.Template != nil && group.Template.Disk == 0 { // the template was not read, or its image decides
		disk = 0
	}
	j.estimate(s, s.Labels[corev1.LabelInstanceTypeStable], disk)
	if model == nil || model.Allocatable == nil || !model.Ready {
		s.likely[podCount] = unbounded // it depends on the network plugin, which only a live node shows
		return
	}
	reported := j.resources.read(model.Allocatable, 0)
	sameType := group.InstanceType() == old.InstanceType()
	var estimated nodeSet
	j.estimate(&estimated, model.Labels[corev1.LabelInstanceTypeStable], 0)
	for i, name := range j.resources {
		switch {
		case name == corev1.ResourceEphemeralStorage && group.DiskSize() != old.DiskSize():
		case sameType && len(group.InstanceTypes) <= 1:
			s.likely[i], s.most[i], s.guessed = reported[i], reported[i], false
		case sameType:
			s.likely[i], s.guessed = reported[i], false
		case i != cpu && i != memory && reported[i] > estimated.likely[i]:
			// The old nodes were set up for more than their type suggests, and the new ones are set up alike.
			s.likely[i] = min(max(s.likely[i], reported[i]), s.most[i])
		}
	}
}

// newLabels are those of a group's future nodes. The model adds what its user data sets, which EKS does not list.
func (j *judge) newLabels(group rack.GroupView, model *sample) (labels map[string]string, unknown func(key string) bool) {
	labels, unsure := map[string]string{}, map[string]bool{}
	if model != nil {
		maps.Copy(labels, model.Labels)
	}
	// set gives some labels one value. If that is empty, the value is unknown.
	set := func(value string, keys ...string) {
		for _, key := range keys {
			if labels[key], unsure[key] = value, value == ""; value == "" {
				delete(labels, key)
			}
		}
	}
	set(group.Name, k8s.LabelNodeGroup, corev1.LabelHostname)
	set(string(group.CapacityType), "eks.amazonaws.com/capacityType")
	set("", "eks.amazonaws.com/nodegroup-image", "eks.amazonaws.com/sourceLaunchTemplateId", "eks.amazonaws.com/sourceLaunchTemplateVersion")
	instanceType := cmp.Or(group.InstanceType(), labels[corev1.LabelInstanceTypeStable])
	if t, known := j.Cluster.InstanceType(instanceType); known {
		set(t.Arch, corev1.LabelArchStable, "beta.kubernetes.io/arch")
	}
	if len(group.InstanceTypes) > 1 {
		instanceType = ""
	}
	set(instanceType, corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
	if len(group.Subnets) > 1 {
		set("", corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, "topology.k8s.aws/zone-id")
	} else {
		set(group.Zone, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
	}
	if !strings.HasPrefix(group.AMIType, "WINDOWS") && group.AMIType != "CUSTOM" {
		set("linux", corev1.LabelOSStable, "beta.kubernetes.io/os")
	}
	maps.Copy(labels, group.Labels)

	return labels, func(key string) bool {
		if _, has := labels[key]; has || strings.HasPrefix(key, "karpenter.") {
			return false
		}
		domain, _, _ := strings.Cut(key, "/")
		byKubelet := strings.HasSuffix(domain, "kubernetes.io") || strings.HasSuffix(domain, "k8s.aws")
		return unsure[key] || model == nil && (byKubelet || group.Template != nil)
	}
}
