package kubesim

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured/unstructuredscheme"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
)

// unknownField matches how karpenter.Check words a field that the schema lacks.
var unknownField = regexp.MustCompile(`is not a (known field|field here)`)

// fieldManager tracks who owns a Karpenter object's fields with the API server's own code. It
// deduces the schema, which is exact for their specs: maps merge by key, and lists are atomic.
func fieldManager(r *resource) (*managedfields.FieldManager, error) {
	return managedfields.NewDefaultCRDFieldManager(managedfields.NewDeducedTypeConverter(), oneVersion{},
		unstructuredscheme.NewUnstructuredDefaulter(), unstructuredscheme.NewUnstructuredCreator(), r.gvk(), r.gvk().GroupVersion(), "", nil)
}

// oneVersion converts between the versions of a kind that has only one.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

// admitApply merges an applied object into the live one, which may be nil.
func admitApply(r *resource, live, wanted object, manager string, force bool) (object, error) {
	owners, err := fieldManager(r)
	if err != nil {
		return nil, err
	}
	base := r.empty()
	if live != nil {
		base = clone(live)
	}
	merged, err := owners.Apply(base, wanted, manager, force)
	if err != nil {
		return nil, err
	}
	next := merged.(*unstructured.Unstructured)
	err = admit(r, live, next)
	if err != nil && unknownField.MatchString(err.Error()) {
		// An error with no status is sent as a 500, which is what the API server does here.
		return nil, fmt.Errorf("failed to create typed patch object (/%s; %s): field not declared in schema: %s", next.GetName(), r.gvk(), err.Error())
	}
	if err == nil && live != nil && sameButForOwners(live, next) && sameOwners(live, next) {
		return clone(live), nil
	}
	return next, err
}

func sameButForOwners(live, next object) bool {
	next = clone(next)
	next.SetManagedFields(live.GetManagedFields())
	return equality.Semantic.DeepEqual(live, next)
}

// sameOwners disregards when each manager last wrote.
func sameOwners(live, next object) bool {
	before, after := live.GetManagedFields(), next.GetManagedFields()
	for i := range min(len(before), len(after)) {
		after[i].Time = before[i].Time
	}
	return equality.Semantic.DeepEqual(before, after)
}

// admitUpdate makes the manager the owner of the fields in which next differs from live.
func admitUpdate(r *resource, live, next object, manager string) (object, error) {
	if err := admit(r, live, next.(*unstructured.Unstructured)); err != nil {
		return nil, err
	}
	owners, err := fieldManager(r)
	if err != nil {
		return nil, err
	}
	updated, err := owners.Update(clone(live), next, manager)
	if err != nil {
		return nil, err
	}
	return updated.(object), nil
}
