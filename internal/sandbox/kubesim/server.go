package kubesim

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

var errNoSuchResource = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
	Message: "the server could not find the requested resource",
}}

// accessReviews are all allowed, since this server has no RBAC.
const accessReviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

// target is what a request's path addresses.
type target struct {
	*resource
	namespace, name, sub string
}

func (m *memory) route(path string) (target, bool) {
	for r := range m.objects {
		rest, ok := strings.CutPrefix(path, r.root()+"/")
		if !ok {
			continue
		}
		t := target{resource: r}
		if scoped, ok := strings.CutPrefix(rest, "namespaces/"); ok && r.namespaced {
			t.namespace, rest, _ = strings.Cut(scoped, "/")
		}
		if plural, named, _ := strings.Cut(rest, "/"); plural == r.plural {
			t.name, t.sub, _ = strings.Cut(named, "/")
			return t, true
		}
	}
	return target{}, false
}

func (m *memory) serve(r *http.Request, body []byte) reply {
	t, ok := m.route(r.URL.Path)
	whole := t.name != "" && t.sub == ""
	switch {
	case r.Method == http.MethodPost && r.URL.Path == accessReviews:
		return replyOf(authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}, nil)
	case !ok:
		return replyOf(nil, errNoSuchResource)
	case r.Method == http.MethodGet && t.name == "":
		return replyOf(m.page(t, r.URL.Query()))
	case r.Method == http.MethodGet && whole:
		return replyOf(m.get(t.resource, t.namespace, t.name))
	case r.Method == http.MethodPatch && whole:
		return replyOf(m.patch(t, types.PatchType(r.Header.Get("Content-Type")), r.URL.Query(), body))
	case r.Method == http.MethodDelete && whole:
		o, err := m.get(t.resource, t.namespace, t.name)
		if err == nil {
			err = m.remove(t.resource, o, true)
		}
		return replyOf(success, err)
	case r.Method == http.MethodPost && t.resource == pods && t.sub == "eviction":
		return replyOf(success, m.evict(t, body))
	}
	return replyOf(nil, apierrors.NewMethodNotSupported(t.groupResource(), r.Method))
}

var (
	statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	success    = metav1.Status{TypeMeta: statusType, Status: metav1.StatusSuccess}
)

func replyOf(answer any, failure error) reply {
	r := reply{code: http.StatusOK}
	if failure != nil {
		status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: failure.Error()}
		if refusal, ok := errors.AsType[*apierrors.StatusError](failure); ok {
			status = refusal.Status()
		}
		status.TypeMeta = statusType
		r.code, answer = int(status.Code), status
		r.retryAfter, _ = apierrors.SuggestsClientDelay(failure)
	}
	var err error
	if r.body, err = json.Marshal(answer); err != nil {
		return replyOf(nil, err)
	}
	return r
}

// listPage is a page of a list, with items of any form.
type listPage[Item any] struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []Item          `json:"items"`
}

func (m *memory) page(t target, query url.Values) (listPage[object], error) {
	page := listPage[object]{TypeMeta: metav1.TypeMeta{APIVersion: t.apiVersion, Kind: t.kind + "List"}, Items: []object{}}
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return page, apierrors.NewBadRequest(err.Error())
	}
	for _, term := range byField.Requirements() {
		if !selectableFields(t.empty()).Has(term.Field) {
			return page, apierrors.NewBadRequest("field label not supported: " + term.Field)
		}
	}
	limit, _ := strconv.Atoi(query.Get("limit")) // none: everything
	list, err := m.list(t.resource)
	for _, o := range list {
		if key(o) <= query.Get("continue") || t.namespace != "" && o.GetNamespace() != t.namespace ||
			!byLabel.Matches(labels.Set(o.GetLabels())) || !byField.Empty() && !byField.Matches(selectableFields(o)) {
			continue
		}
		if limit > 0 && len(page.Items) == limit {
			page.Metadata.Continue = key(page.Items[limit-1])
			break
		}
		page.Items = append(page.Items, o)
	}
	return page, err
}

func selectableFields(o object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()}
	if pod, ok := o.(*corev1.Pod); ok {
		set["spec.nodeName"] = pod.Spec.NodeName
	}
	return set
}

func (m *memory) patch(t target, kind types.PatchType, query url.Values, patch []byte) (object, error) {
	manager, dryRun := query.Get("fieldManager"), query.Has("dryRun")
	if kind == types.ApplyYAMLPatchType && t.custom() {
		wanted, err := t.decode(patch)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		if wanted.GetName() != t.name {
			return nil, apierrors.NewBadRequest("the name of the object does not match the name on the URL")
		}
		return m.serverSideApply(t.resource, wanted, manager, query.Get("force") == "true", dryRun)
	}
	live, err := m.get(t.resource, t.namespace, t.name)
	if err != nil {
		return nil, err
	}
	next, err := patched(t.resource, live, kind, patch)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return m.replace(t.resource, live, next, manager, dryRun)
}

func patched(r *resource, live object, kind types.PatchType, patch []byte) (object, error) {
	document, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	switch {
	case kind == types.MergePatchType:
		document, err = jsonpatch.MergePatch(document, patch)
	case kind == types.StrategicMergePatchType && !r.custom():
		document, err = strategicpatch.StrategicMergePatch(document, patch, r.builtIn)
	case kind == types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(patch); err == nil {
			document, err = operations.Apply(document)
		}
	default:
		err = errors.New(r.plural + " take no patch of type " + string(kind))
	}
	if err != nil {
		return nil, err
	}
	return r.decode(document)
}
