package cloud

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
)

// ownedFields is a managedFields entry's tree: "f:NAME" for each field, "." for the parent itself.
type ownedFields map[string]ownedFields

const ownedSpec = "f:spec"

func fieldsOwnedBy(entry metav1.ManagedFieldsEntry) (ownedFields, error) {
	owned := ownedFields{}
	if entry.FieldsV1 == nil {
		return owned, nil
	}
	return owned, json.Unmarshal(entry.FieldsV1.Raw, &owned)
}

// fieldsIn names every field of a value. Lists are leaves: in Karpenter's specs they are atomic.
func fieldsIn(value any) ownedFields {
	owned := ownedFields{}
	children, _ := value.(map[string]any)
	for name, child := range children {
		owned["."] = ownedFields{}
		owned["f:"+name] = fieldsIn(child)
	}
	return owned
}

func isOurApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == k8s.Manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// ownsSpecAlone is also false when nobody owns the spec, as after a restore from a backup.
func ownsSpecAlone(live *kubewire.Object) bool {
	ours := false
	for _, entry := range live.Metadata.ManagedFields {
		owned, err := fieldsOwnedBy(entry)
		if _, inSpec := owned[ownedSpec]; err == nil && !inSpec {
			continue
		}
		if !isOurApply(entry) {
			return false
		}
		ours = true
	}
	return ours
}

// takenOver is the object's managed fields with the whole spec given to rackd. Everyone keeps
// what they own outside it: status, finalizers, labels and annotations.
func takenOver(live *kubewire.Object) ([]metav1.ManagedFieldsEntry, error) {
	before := slices.Clone(live.Metadata.ManagedFields)
	if !slices.ContainsFunc(before, isOurApply) {
		before = append(before, metav1.ManagedFieldsEntry{
			Manager: k8s.Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.Kind.APIVersion(), FieldsType: "FieldsV1",
		})
	}
	var after []metav1.ManagedFieldsEntry
	for _, entry := range before {
		owned, err := fieldsOwnedBy(entry)
		if err != nil {
			return nil, err
		}
		delete(owned, ownedSpec)
		if isOurApply(entry) {
			owned[ownedSpec] = fieldsIn(live.Spec)
		}
		if len(owned) == 0 {
			continue
		}
		raw, err := json.Marshal(owned)
		if err != nil {
			return nil, err
		}
		entry.FieldsV1 = &metav1.FieldsV1{Raw: raw}
		after = append(after, entry)
	}
	return after, nil
}
