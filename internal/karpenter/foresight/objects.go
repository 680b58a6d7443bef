// Package foresight predicts what Karpenter will do with a rack's values before they are applied: when
// it may disrupt nodes, where a pod could run, what is likely to go wrong, and what nodes cost.
//
// It calls nothing. Budgets, requirements, labels and overhead are judged by Karpenter's own code.
package foresight

import (
	"cmp"
	"slices"
	"strconv"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/apis/v1alpha1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/rack"
)

// Input is a rack's values and what is known of its cluster.
type Input struct {
	Values  rack.Values
	Objects []rack.Object // rendered from Values, which have passed validation
	Cluster rack.Cluster
	Scope   rack.Scope // what was observed; checks that lack their data are skipped
	Zones   []string   // the rack's; empty means all of the region's
}

var (
	// Scope is what Advise and Review want observed.
	Scope = rack.Scope{Groups: true, Karpenter: true, Workloads: true, InstanceTypes: true}
	// PlacementScope is what Place wants observed.
	PlacementScope = rack.Scope{Groups: true, Karpenter: true, InstanceTypes: true}
)

// pool is a NodePool and its node class, with Kubernetes' defaults filled in.
type pool struct {
	karpv1.NodePoolSpec
	name  string
	class awsv1.EC2NodeClassSpec
	// labels are on all of its nodes. requirements include them, as they do in Karpenter's scheduler.
	labels, requirements scheduling.Requirements
}

func (p *pool) id() string { return rack.Object{Kind: rack.KindNodePool, Name: p.name}.ID() }

func (p *pool) family() string { return karpenter.AMIFamily(p.class) }
func (p *pool) alias() string  { return karpenter.Alias(p.class) }

// readPools decodes the pools among objects, in their order. Validation refuses an object that does
// not decode, so none is reported here.
func readPools(objects []rack.Object) []*pool {
	classes := map[string]rack.Object{}
	for _, object := range objects {
		if object.Kind == rack.KindNodeClass {
			classes[object.Name] = object
		}
	}
	var pools []*pool
	for _, object := range objects {
		p := &pool{name: object.Name}
		if object.Kind != rack.KindNodePool || document.Recode(karpenter.Defaulted(object).Spec, &p.NodePoolSpec) != nil {
			continue
		}
		class := ptr.Deref(p.Template.Spec.NodeClassRef, karpv1.NodeClassReference{}).Name
		if document.Recode(classes[class].Spec, &p.class) != nil {
			continue
		}
		p.labels = scheduling.NewLabelRequirements(p.Template.Labels)
		p.labels.Add(scheduling.NewRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpIn, p.name))
		p.requirements = scheduling.NewRequirements(p.labels.Values()...)
		p.requirements.Add(scheduling.NewRequirement(awsv1.LabelNodeClass, corev1.NodeSelectorOpIn, class))
		for _, r := range p.Template.Spec.Requirements {
			p.requirements.Add(newRequirement(r))
		}
		pools = append(pools, p)
	}
	return pools
}

// readOverlays decodes the overlays among objects, in the order in which Karpenter applies them.
func readOverlays(objects []rack.Object) []*overlay {
	var list v1alpha1.NodeOverlayList
	for _, object := range objects {
		var item v1alpha1.NodeOverlay
		if object.Kind == rack.KindNodeOverlay && document.Recode(object.Spec, &item.Spec) == nil {
			item.Name = object.Name
			list.Items = append(list.Items, item)
		}
	}
	list.OrderByWeight()
	overlays := make([]*overlay, len(list.Items))
	for i, item := range list.Items {
		overlays[i] = &overlay{NodeOverlaySpec: item.Spec, name: item.Name, requirements: scheduling.Requirements{}}
		for _, r := range item.Spec.Requirements {
			written := written{Key: r.Key, Operator: r.Operator, Values: r.Values}
			overlays[i].written = append(overlays[i].written, written)
			overlays[i].requirements.Add(newRequirement(written))
		}
	}
	return overlays
}

// written is a requirement as its author wrote it, before those of one key are intersected.
type written = karpv1.NodeSelectorRequirementWithMinValues

// newRequirement never panics: a comparison without its one integer admits no value.
func newRequirement(r written) *scheduling.Requirement {
	if slices.Contains(comparisons, r.Operator) && !oneInteger(r.Values) {
		return scheduling.NewRequirement(r.Key, corev1.NodeSelectorOpIn)
	}
	return scheduling.NewRequirementWithFlexibility(r.Key, r.Operator, r.MinValues, r.Values...)
}

var comparisons = []corev1.NodeSelectorOperator{
	corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt, karpv1.NodeSelectorOpGte, karpv1.NodeSelectorOpLte,
}

func oneInteger(values []string) bool {
	if len(values) != 1 {
		return false
	}
	_, err := strconv.Atoi(values[0])
	return err == nil
}

// byWeight orders pools as Karpenter tries them: the highest weight first, then the name that sorts last.
func byWeight(a, b *pool) int {
	return cmp.Or(cmp.Compare(ptr.Deref(b.Weight, 0), ptr.Deref(a.Weight, 0)), cmp.Compare(b.name, a.name))
}
