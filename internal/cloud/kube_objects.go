package cloud

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/rack"
)

var karpenterResources = map[rack.Kind]string{
	rack.KindNodeClass:   "ec2nodeclasses",
	rack.KindNodePool:    "nodepools",
	rack.KindNodeOverlay: "nodeoverlays",
}

func objectPath(kind rack.Kind, name string) kubePath {
	return kubePath{apiVersion: kind.APIVersion(), resource: karpenterResources[kind], name: name}
}

func (k *kube) Objects(ctx context.Context, kind rack.Kind) ([]rack.Object, error) {
	objects, err := kubeList(ctx, k, objectPath(kind, ""), kubeSelector{}, kubewire.ObjectOf)
	slices.SortFunc(objects, func(a, b rack.Object) int { return cmp.Compare(a.Name, b.Name) })
	return objects, err
}

func (k *kube) object(ctx context.Context, kind rack.Kind, name string) (*kubewire.Object, error) {
	var live kubewire.Object
	return &live, k.do(ctx, kubeCall{op: "read " + string(kind) + "/" + name, verb: http.MethodGet, path: objectPath(kind, name)}, &live)
}

func (k *kube) Object(ctx context.Context, kind rack.Kind, name string) (rack.Object, error) {
	live, err := k.object(ctx, kind, name)
	if err != nil {
		return rack.Object{}, err
	}
	return kubewire.ObjectOf(live), nil
}

// ApplyObject first becomes the only owner of the live spec, because server-side apply removes
// no field that another manager owns, even when forced.
func (k *kube) ApplyObject(ctx context.Context, object rack.Object) (rack.Object, error) {
	var applied kubewire.Object
	err := untilUncontested(func() error {
		live, err := k.object(ctx, object.Kind, object.Name)
		if err == nil && emptiesAMap(live.Spec, object.Spec) {
			live = &kubewire.Object{}
			err = k.do(ctx, replaceCall(object), live)
		}
		if err == nil && !ownsSpecAlone(live) {
			err = k.takeOver(ctx, live)
		}
		if IgnoreMissing(err) != nil {
			return err
		}
		call := applyCall(object)
		applied = kubewire.Object{}
		if err := k.do(ctx, call, &applied); err != nil {
			return err
		}
		if !ownsSpecAlone(&applied) {
			return &Error{Fault: Busy, Op: call.op, Message: "someone else keeps writing its spec"}
		}
		return nil
	})
	if err != nil {
		return rack.Object{}, err
	}
	return kubewire.ObjectOf(&applied), nil
}

func applyCall(object rack.Object) kubeCall {
	return kubeCall{
		op: "apply " + object.ID(), verb: http.MethodPatch, path: objectPath(object.Kind, object.Name),
		query: map[string]string{"force": "true"}, patch: types.ApplyYAMLPatchType, body: object.Manifest(),
	}
}

// jsonPatchOp is one operation of a JSON patch.
type jsonPatchOp struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// replaceCall writes the spec whole, with no regard to who owns its fields.
func replaceCall(object rack.Object, more ...jsonPatchOp) kubeCall {
	return kubeCall{
		op: "apply " + object.ID(), verb: http.MethodPatch, path: objectPath(object.Kind, object.Name),
		query: map[string]string{}, patch: types.JSONPatchType, body: append(more, jsonPatchOp{"add", "/spec", object.Spec}),
	}
}

// emptiesAMap reports whether wanted has {} where live has entries. Server-side apply turns a map
// whose last entry it removes into null, and then refuses its own result.
func emptiesAMap(live, wanted map[string]any) bool {
	for name, value := range wanted {
		before, _ := live[name].(map[string]any)
		if after, isMap := value.(map[string]any); isMap && emptiesAMap(before, after) {
			return true
		}
	}
	return len(wanted) == 0 && len(live) > 0
}

// takeOver changes who owns the spec's fields, and none of their values.
func (k *kube) takeOver(ctx context.Context, live *kubewire.Object) error {
	op := "take over " + kubewire.ObjectOf(live).ID()
	entries, err := takenOver(live)
	if err != nil {
		return &Error{Fault: Refused, Op: op, Message: err.Error()}
	}
	return k.do(ctx, kubeCall{
		op: op, verb: http.MethodPatch, path: objectPath(live.Kind, live.Metadata.Name), patch: types.MergePatchType,
		body: map[string]metav1.ObjectMeta{"metadata": {ResourceVersion: live.Metadata.ResourceVersion, ManagedFields: entries}},
	}, nil)
}

func (k *kube) DryRunObject(ctx context.Context, object rack.Object) error {
	live, err := k.object(ctx, object.Kind, object.Name)
	if IgnoreMissing(err) != nil {
		return err
	}
	call := applyCall(object)
	if err == nil && (!ownsSpecAlone(live) || emptiesAMap(live.Spec, object.Spec)) {
		// ApplyObject would write before it applies. An apply alone would judge another spec, such
		// as a mixture with other managers' fields; a replacement judges the one that it would leave.
		labels := map[string]string{}
		maps.Copy(labels, live.Metadata.Labels)
		maps.Copy(labels, object.Labels)
		call = replaceCall(object, jsonPatchOp{"add", "/metadata/labels", labels})
	}
	call.op, call.query["dryRun"] = "check "+object.ID(), metav1.DryRunAll
	return k.do(ctx, call, nil)
}

func (k *kube) DeleteObject(ctx context.Context, kind rack.Kind, name string) error {
	return IgnoreMissing(k.do(ctx, kubeCall{op: "delete " + string(kind) + "/" + name, verb: http.MethodDelete, path: objectPath(kind, name)}, nil))
}
