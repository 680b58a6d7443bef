package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpresources "sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// site is a live node, or the identical nodes of a Growth.
type site struct {
	*corev1.Node
	id      int
	count   int
	started int // how many of them the simulation has
	wave    int // from 1 if it is drained
	// unknown reports whether a label's value cannot be told yet. It is nil for a live node.
	unknown func(key string) bool
	doubt   string // why it may take no pod

	likely, most amounts           // its allocatable resources
	guessed      bool              // likely is no more than a guess
	residents    []resident        // the pods that stay on it
	rooms        map[int32]amounts // see room
}

// resident is a pod that takes room on a site.
type resident struct {
	*k8s.Pod
	requests amounts
	guessed  bool // it may not run there
}

// outlasts reports whether a pod keeps its place, however long one of that priority waits for it.
func outlasts(pod *k8s.Pod, priority int32) bool { return !pod.Ends && pod.Priority >= priority }

// pool is a Karpenter pool that remains.
type pool struct {
	*foresight.Pools
	name        string
	idle, doubt string // why it launches no node, or may not
	// daemons are the requests of the DaemonSets on its new nodes. Without a live node of the pool, they are a guess.
	daemons corev1.ResourceList
	guessed bool
	left    map[corev1.ResourceName]float64 // of its limits
	used    map[corev1.ResourceName]float64 // of those, in the simulation
}

// sample is a live node that shows what new ones will be like.
type sample struct {
	k8s.Node
	daemons []resident
}

// samples holds, for each group and pool and for the whole cluster, the Ready node with the fewest DaemonSet pods.
type samples map[source]*sample

type source struct{ group, pool string }

func (all samples) consider(node k8s.Node, residents []resident) {
	candidate := &sample{node, slices.DeleteFunc(slices.Clone(residents), func(r resident) bool { return r.Owner.Kind != "DaemonSet" })}
	for _, from := range []source{{node.Group(), node.Pool()}, {}} {
		if best := all[from]; best == nil || node.Ready && (!best.Ready || len(candidate.daemons) < len(best.daemons)) {
			all[from] = candidate
		}
	}
}

// daemons are the DaemonSet pods that a new node will run. They are guessed from other nodes if the source has none.
func (all samples) daemons(from source) (daemons []resident, guessed bool) {
	if found := cmp.Or(all[from], all[source{}]); found != nil {
		daemons = slices.Clone(found.daemons)
	}
	return daemons, all[from] == nil
}

func (j *judge) addSites() {
	residents := map[string][]resident{}
	for i := range j.Cluster.Pods {
		if pod := &j.Cluster.Pods[i]; pod.Node != "" && !pod.Finished && !pod.Deleting {
			residents[pod.Node] = append(residents[pod.Node], resident{Pod: pod, requests: j.resources.requestedBy(pod.Needs)})
		}
	}
	waveOf := map[string]int{}
	for i, wave := range j.Waves {
		for _, node := range wave {
			waveOf[node.Name] = i + 1
		}
	}
	seen := samples{}
	for _, live := range j.Cluster.Nodes {
		seen.consider(live, residents[live.Name])
		s := j.liveSite(live, waveOf[live.Name])
		s.residents, j.siteOf[live.Name] = residents[live.Name], s
		j.addSite(s, 1)
	}
	for _, growth := range j.Growth {
		if s := j.newSite(growth, seen); growth.OnDemand || growth.Doubt != "" {
			j.addSite(s, 0)
		} else {
			j.addSite(s, s.count)
		}
	}
	j.addPools(seen)
}

func (j *judge) addSite(s *site, started int) {
	s.id, j.sites = len(j.sites), append(j.sites, s)
	for range started {
		j.start(s.next())
	}
}

var cordonTaint = k8s.Taint{Key: corev1.TaintNodeUnschedulable, Effect: string(corev1.TaintEffectNoSchedule)}

func (j *judge) liveSite(live k8s.Node, wave int) *site {
	s := &site{count: 1, wave: wave}
	taints := slices.DeleteFunc(slices.Clone(live.Taints), func(taint k8s.Taint) bool {
		if passing(taint) {
			s.doubt = fmt.Sprintf("node %s has the taint %s for now", live.Name, taint)
		}
		return passing(taint) || taint == cordonTaint
	})
	if live.Cordoned || live.Deleting || wave > 0 {
		taints = append(taints, cordonTaint)
	}
	if wave > 0 {
		taints = append(taints, k8s.DrainTaint)
	}
	if !live.Ready {
		s.doubt = "node " + live.Name + " is not Ready"
	}
	s.Node = k8s.Node{Name: live.Name, Labels: live.Labels, Taints: taints}.Kube()
	if live.Allocatable != nil && live.Ready {
		s.likely = j.resources.read(live.Allocatable, 0)
		s.most = s.likely
	} else {
		j.estimate(s, live.Labels[corev1.LabelInstanceTypeStable], 0)
		s.likely[podCount] = unbounded
	}
	return s
}

// passing reports whether a taint is one that a node has while it starts or is unwell.
func passing(taint k8s.Taint) bool {
	return taint != cordonTaint && strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasSuffix(taint.Key, "agent-not-ready") ||
		strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/") || taint.Key == karpv1.UnregisteredTaintKey
}

// estimate sizes a site by its instance type. If that is unknown, only pods without requests are likely to fit.
func (j *judge) estimate(s *site, instanceType string, diskGiB int) {
	var likely, most corev1.ResourceList
	t, known := j.Cluster.InstanceType(instanceType)
	if known {
		likely, most = foresight.Allocatable(t, diskGiB)
	}
	s.likely, s.most, s.guessed = j.resources.read(likely, 0), j.resources.read(most, unbounded), !known
	if !known {
		s.likely[podCount] = unbounded
	}
}

func (j *judge) newSite(growth Growth, seen samples) *site {
	group, from := growth.Group, source{group: growth.Model.Name}
	var model *sample
	if from.group != "" {
		model = seen[from]
	} else {
		from.group = group.Name
	}
	s := &site{count: growth.Nodes, doubt: growth.Doubt}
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
func (j *judge) size(s *site, growth Growth, model *sample) {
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
	var estimated site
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
	// set gives some labels one value. If that is empty, it cannot be told.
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

func (j *judge) addPools(seen samples) {
	pools := foresight.NewPools(j.Cluster)
	for _, object := range j.Cluster.Objects {
		if object.Kind != rack.KindNodePool {
			continue
		}
		p := &pool{Pools: pools, name: object.Name, doubt: j.PoolDoubt, left: pools.Left(object.Name), used: map[corev1.ResourceName]float64{}}
		if why, certain := pools.Idle(p.name); certain {
			p.idle = "pool " + p.name + " " + why
		} else if why != "" {
			p.doubt = "pool " + p.name + " " + why
		}
		var daemons []resident
		daemons, p.guessed = seen.daemons(source{pool: p.name})
		pods := make([]*corev1.Pod, len(daemons))
		for i, daemon := range daemons {
			pods[i] = &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: daemon.Requests}}}}}
		}
		p.daemons = karpresources.RequestsForPods(pods...)
		j.pools = append(j.pools, p)
	}
}
