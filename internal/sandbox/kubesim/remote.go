package kubesim

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/karpenter-provider-aws/pkg/apis"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	remoteTimeout = 2 * time.Minute
	crdsPath      = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

// remote is a real API server.
type remote struct {
	host   string
	client *http.Client
}

func newRemote(config *rest.Config) (*remote, error) {
	config = rest.CopyConfig(config)
	config.Timeout = remoteTimeout
	client, err := rest.HTTPClientFor(config)
	return &remote{host: config.Host, client: client}, err
}

// send is never cancelled: a write that outlived its turn would race with the controllers.
func (s *remote) send(method, uri, contentType string, body []byte) (reply, error) {
	req, err := http.NewRequest(method, s.host+uri, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("Content-Type", contentType)
	resp, err := s.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	answer := reply{code: resp.StatusCode}
	answer.retryAfter, _ = strconv.Atoi(resp.Header.Get("Retry-After"))
	if answer.body, err = io.ReadAll(resp.Body); err == nil && answer.code == http.StatusNotFound && !json.Valid(answer.body) {
		return replyOf(nil, errNoSuchResource), nil // it is plain text, and a reply is JSON
	}
	return answer, err
}

func (s *remote) serve(r *http.Request, body []byte) reply {
	answer, err := s.send(r.Method, r.URL.RequestURI(), r.Header.Get("Content-Type"), body)
	if err != nil {
		return replyOf(nil, apierrors.NewServiceUnavailable(err.Error()))
	}
	return answer
}

// call sends a value as JSON. The only patch that it sends is a server-side apply.
func (s *remote) call(method, uri string, value any) ([]byte, error) {
	var body []byte
	if value != nil {
		var err error
		if body, err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
	contentType := runtime.ContentTypeJSON
	if method == http.MethodPatch {
		contentType = string(types.ApplyYAMLPatchType)
	}
	answer, err := s.send(method, uri, contentType, body)
	if err != nil || answer.code < http.StatusBadRequest {
		return answer.body, err
	}
	refusal := &apierrors.StatusError{}
	if err := json.Unmarshal(answer.body, &refusal.ErrStatus); err != nil {
		return nil, err
	}
	return nil, refusal
}

func (s *remote) write(method, uri string, value any) error {
	_, err := s.call(method, uri, value)
	return err
}

func collectionPath(r *resource, namespace string) string {
	if namespace == "" {
		return path.Join(r.root(), r.plural)
	}
	return path.Join(r.root(), "namespaces", namespace, r.plural)
}

func objectPath(r *resource, o object) string {
	return collectionPath(r, o.GetNamespace()) + "/" + o.GetName()
}

func (s *remote) list(r *resource) ([]object, error) {
	body, err := s.call(http.MethodGet, collectionPath(r, ""), nil)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var page listPage[json.RawMessage]
	if err := json.Unmarshal(body, &page); err != nil {
		return nil, err
	}
	list := make([]object, len(page.Items))
	for i, item := range page.Items {
		if list[i], err = r.decode(item); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(list, func(a, b object) int { return strings.Compare(key(a), key(b)) })
	return list, nil
}

// create also makes the object's namespace, if that is missing.
func (s *remote) create(r *resource, o object) error {
	err := s.write(http.MethodPost, collectionPath(r, o.GetNamespace()), o)
	if !apierrors.IsNotFound(err) || !r.namespaced {
		return err
	}
	if err := s.write(http.MethodPost, "/api/v1/namespaces", corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.GetNamespace()}}); err != nil {
		return err
	}
	return s.write(http.MethodPost, collectionPath(r, o.GetNamespace()), o)
}

func (s *remote) update(r *resource, o object, manager string) error {
	return s.write(http.MethodPut, objectPath(r, o)+"?fieldValidation=Strict&fieldManager="+manager, o)
}

func (s *remote) updateStatus(r *resource, o object) error {
	return s.write(http.MethodPut, objectPath(r, o)+"/status?fieldManager="+controllerManager, o)
}

func (s *remote) apply(r *resource, o object, manager string) error {
	return s.write(http.MethodPatch, objectPath(r, o)+"?force=true&fieldManager="+manager, o)
}

func (s *remote) bind(pod *corev1.Pod, node string) error {
	return s.write(http.MethodPost, objectPath(pods, pod)+"/binding", corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: nodes.kind, Name: node},
	})
}

func (s *remote) remove(r *resource, o object, graceful bool) error {
	uri := objectPath(r, o)
	if !graceful {
		uri += "?gracePeriodSeconds=0"
	}
	return s.write(http.MethodDelete, uri, nil)
}

func (s *remote) installCRDs() error {
	for _, crd := range apis.CRDs {
		if err := s.write(http.MethodPost, crdsPath, crd); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	for _, r := range resources {
		if err := s.awaitServed(r, true); err != nil {
			return err
		}
	}
	return nil
}

func (s *remote) removeCRD(r *resource) error {
	if err := s.write(http.MethodDelete, crdsPath+"/"+r.groupResource().String(), nil); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return s.awaitServed(r, false)
}

func (s *remote) awaitServed(r *resource, want bool) error {
	return wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, remoteTimeout, true, func(context.Context) (bool, error) {
		answer, err := s.send(http.MethodGet, collectionPath(r, "")+"?limit=1", runtime.ContentTypeJSON, nil)
		return want && answer.code == http.StatusOK || !want && answer.code == http.StatusNotFound, err
	})
}
