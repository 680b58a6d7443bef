package kubewire

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/rack"
)

// Object is a Karpenter object as the API server sends it.
type Object struct {
	Kind     rack.Kind         `json:"kind"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     map[string]any    `json:"spec"`
	Status   struct {
		Conditions []metav1.Condition `json:"conditions"`
		AMIs       []struct {
			ID           string                           `json:"id"`
			Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
		} `json:"amis"`
		Subnets []struct {
			Zone   string `json:"zone"`
			ZoneID string `json:"zoneID"`
		} `json:"subnets"`
	} `json:"status"`
}

// ObjectOf converts a Karpenter object.
func ObjectOf(o *Object) rack.Object {
	object := rack.Object{
		Kind: o.Kind, Name: o.Metadata.Name, Labels: o.Metadata.Labels, Spec: o.Spec,
		Generation: o.Metadata.Generation, Deleting: o.Metadata.DeletionTimestamp != nil,
	}
	for _, c := range o.Status.Conditions {
		object.Conditions = append(object.Conditions, rack.Condition{
			Type: c.Type, Status: string(c.Status), Reason: c.Reason, Message: c.Message, Generation: c.ObservedGeneration,
		})
	}
	for _, ami := range o.Status.AMIs {
		object.Images = append(object.Images, rack.Image(ami))
	}
	for _, subnet := range o.Status.Subnets {
		if zone := (rack.Zone{Name: subnet.Zone, ID: subnet.ZoneID}); !slices.Contains(object.Zones, zone) {
			object.Zones = append(object.Zones, zone)
		}
	}
	return object
}
