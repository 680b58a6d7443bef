package kubesim

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// objectStatus is the status of a Karpenter object. Only a class has images and subnets.
type objectStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
	AMIs       []image            `json:"amis,omitempty"`
	Subnets    []subnet           `json:"subnets,omitempty"`
}

type image struct {
	ID           string                           `json:"id"`
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
}

type subnet struct {
	ID   string `json:"id"`
	Zone string `json:"zone"`
}

// resolveClass fills in the images and subnets that go with the status's conditions. As in
// Karpenter, a failed lookup empties its list and an undecided one keeps the last result.
func (p *pass) resolveClass(class *unstructured.Unstructured, status *objectStatus) {
	var old objectStatus
	p.fail(recode(class.Object["status"], &old))
	if found := meta.FindStatusCondition(status.Conditions, conditionImages); found.ObservedGeneration != class.GetGeneration() {
		status.AMIs = old.AMIs
	} else if found.Status == metav1.ConditionTrue {
		status.AMIs = imagesOf(class)
	}
	if !meta.IsStatusConditionTrue(status.Conditions, conditionSubnets) {
		return
	}
	// There is a subnet in each zone that has had a node.
	status.Subnets = old.Subnets
	for _, node := range all[*corev1.Node](p, nodes) {
		zone := node.Labels[corev1.LabelTopologyZone]
		if found := (subnet{ID: "subnet-" + zone, Zone: zone}); zone != "" && !slices.Contains(status.Subnets, found) {
			status.Subnets = append(status.Subnets, found)
		}
	}
}

// imagesOf gives an alias an image for each architecture. Any other term selects one image, which is
// for arm64 if the term says so anywhere, and otherwise for amd64.
func imagesOf(class *unstructured.Unstructured) (images []image) {
	terms, _, _ := unstructured.NestedSlice(class.Object, "spec", "amiSelectorTerms")
	for _, term := range terms {
		fields, _ := term.(map[string]any)
		architectures := []string{"amd64"}
		if fields["alias"] != nil {
			architectures = []string{"amd64", "arm64"}
		} else if strings.Contains(fmt.Sprint(term), "arm64") {
			architectures = []string{"arm64"}
		}
		for _, arch := range architectures {
			id, named := fields["id"].(string)
			if !named {
				id = "ami-" + arch
			}
			images = append(images, image{id, []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{arch}},
			}})
		}
	}
	return images
}
