package rack

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/k8s"
)

// Kind is a kind of Karpenter object.
type Kind string

// The kinds that rackd writes.
const (
	KindNodeClass   Kind = "EC2NodeClass"
	KindNodePool    Kind = "NodePool"
	KindNodeOverlay Kind = "NodeOverlay"
)

// APIVersion is the group and version that serve the kind.
func (k Kind) APIVersion() string {
	switch k {
	case KindNodeClass:
		return "karpenter.k8s.aws/v1"
	case KindNodeOverlay:
		return "karpenter.sh/v1alpha1"
	default:
		return "karpenter.sh/v1"
	}
}

// Object is a Karpenter object, rendered or live.
type Object struct {
	Kind   Kind              `json:"kind"`
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// Spec is foreign JSON. Its numbers may be int64 or, after storage, float64.
	Spec map[string]any `json:"spec"`

	Generation int64       `json:"-"`
	Deleting   bool        `json:"-"`
	Conditions []Condition `json:"-"`
	// Images and Zones are what Karpenter has found for a class: its AMIs, and the zones of its subnets.
	Images []Image `json:"-"`
	Zones  []Zone  `json:"-"`
}

// Image is an AMI, with what an instance type must meet to run it.
type Image struct {
	ID           string
	Requirements []corev1.NodeSelectorRequirement
}

// ID is the object's kind and name.
func (o Object) ID() string { return string(o.Kind) + "/" + o.Name }

// Ours reports whether the object carries rackd's ownership label.
func (o Object) Ours() bool { return o.Labels[k8s.LabelManagedBy] == k8s.Manager }

// Manifest is the object as Kubernetes takes it.
func (o Object) Manifest() map[string]any {
	metadata := map[string]any{"name": o.Name}
	if len(o.Labels) > 0 {
		labels := make(map[string]any, len(o.Labels))
		for key, value := range o.Labels {
			labels[key] = value
		}
		metadata["labels"] = labels
	}
	return map[string]any{"apiVersion": o.Kind.APIVersion(), "kind": string(o.Kind), "metadata": metadata, "spec": o.Spec}
}

// Condition is a status condition of an object.
type Condition struct {
	Type       string
	Status     string // True, False or Unknown
	Reason     string
	Message    string
	Generation int64 // the generation that it speaks of
}

// Closed is the pool, marked as ours and launching no more nodes. No node is replaced for that.
func (o Object) Closed() Object {
	limits := map[string]any{}
	if old, ok := o.Spec["limits"].(map[string]any); ok {
		maps.Copy(limits, old)
	}
	limits["cpu"] = "0"
	o.Spec = maps.Clone(o.Spec)
	o.Spec["limits"] = limits
	o.Labels = map[string]string{k8s.LabelManagedBy: k8s.Manager}
	return o
}

// Condition finds a condition that speaks of the object's current generation.
func (o Object) Condition(kind string) (Condition, bool) {
	for _, condition := range o.Conditions {
		if condition.Type == kind && condition.Generation == o.Generation {
			return condition, true
		}
	}
	return Condition{}, false
}

// Ready reports whether Karpenter has accepted the object's current generation.
func (o Object) Ready() bool {
	ready, _ := o.Condition("Ready")
	return ready.Status == "True"
}

// StopsOverlays reports whether a pool that uses the class keeps Karpenter from evaluating overlays
// for any pool. Only a lack of subnets does that, and a class that is being deleted counts as missing.
func (o Object) StopsOverlays() bool { return !o.Deleting && !o.Ready() && len(o.Zones) == 0 }

// InConflict reports whether Karpenter drops the overlay because of another.
func (o Object) InConflict() bool {
	validation, _ := o.Condition("ValidationSucceeded")
	return validation.Status == "False" && validation.Reason == "Conflict"
}

// ClassName is the name of the EC2NodeClass that a pool launches from.
func (o Object) ClassName() string {
	ref, _ := o.nodeSpec()["nodeClassRef"].(map[string]any)
	name, _ := ref["name"].(string)
	return name
}

// Allows reports whether a pool's In and NotIn requirements admit that value of a node label.
func (o Object) Allows(label, value string) bool {
	for _, requirement := range o.requirementsOn(label) {
		values, _ := requirement["values"].([]any)
		listed, operator := slices.Contains(values, any(value)), requirement["operator"]
		if operator == "In" && !listed || operator == "NotIn" && listed {
			return false
		}
	}
	return true
}

// Requires reports whether a pool has a requirement on the label, and so may set it.
func (o Object) Requires(label string) bool { return len(o.requirementsOn(label)) > 0 }

func (o Object) requirementsOn(label string) (found []map[string]any) {
	requirements, _ := o.nodeSpec()["requirements"].([]any)
	for _, item := range requirements {
		if requirement, _ := item.(map[string]any); requirement["key"] == label {
			found = append(found, requirement)
		}
	}
	return found
}

// NodeLabels are the labels that every node of a pool has.
func (o Object) NodeLabels() map[string]string {
	template, _ := o.Spec["template"].(map[string]any)
	metadata, _ := template["metadata"].(map[string]any)
	given, _ := metadata["labels"].(map[string]any)
	labels := map[string]string{k8s.LabelNodePool: o.Name}
	for key, value := range given {
		labels[key], _ = value.(string)
	}
	return labels
}

func (o Object) nodeSpec() map[string]any {
	template, _ := o.Spec["template"].(map[string]any)
	spec, _ := template["spec"].(map[string]any)
	return spec
}

// Restorable is the part of a live object that an undo writes back: its spec, and the one label
// that rackd sets. It is nil for a nil object.
func (o *Object) Restorable() *Object {
	if o == nil {
		return nil
	}
	previous := Object{Kind: o.Kind, Name: o.Name, Spec: o.Spec}
	if manager, ok := o.Labels[k8s.LabelManagedBy]; ok {
		previous.Labels = map[string]string{k8s.LabelManagedBy: manager}
	}
	return &previous
}
