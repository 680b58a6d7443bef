package cloud

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/rackd/rackd/internal/k8s"
)

const (
	kubeCallTimeout = 30 * time.Second
	kubeIdleTimeout = 20 * time.Second // short, so that only racks at work hold a socket
	kubePageSize    = 500
	// kubeTokenReuse is well within a token's 15 minutes. EKS asks STS about each token that is new to it.
	kubeTokenReuse = 10 * time.Minute
)

// kubeCodecs knows only Status, which is all that client-go decodes for us.
var kubeCodecs = func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return serializer.NewCodecFactory(scheme).WithoutConversion()
}()

// kube is one cluster's Kubernetes API, behind a single REST client. A server holds thousands,
// so it has no clientset, informers or discovery.
type kube struct {
	aws     AWS
	client  atomic.Pointer[rest.RESTClient]
	dialing chan struct{} // a lock that a caller can give up waiting for
	token   atomic.Pointer[kubeToken]
}

type kubeToken struct {
	text   string
	signed time.Time
}

func newKube(a AWS) Kube {
	return &kube{aws: a, dialing: make(chan struct{}, 1)}
}

// connect returns the cached client, or makes one from what EKS says of the cluster.
func (k *kube) connect(ctx context.Context, op string) (*rest.RESTClient, error) {
	if client := k.client.Load(); client != nil {
		return client, nil
	}
	select {
	case k.dialing <- struct{}{}:
		defer func() { <-k.dialing }()
	case <-ctx.Done():
		return nil, &Error{Fault: Transient, Op: op, Message: ctx.Err().Error()}
	}
	if client := k.client.Load(); client != nil {
		return client, nil
	}
	info, err := k.aws.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	if info.Endpoint == "" {
		return nil, &Error{Fault: Busy, Op: op, Message: "the cluster is " + info.Status + " and has no Kubernetes endpoint"}
	}
	client, err := newKubeClient(info)
	if err != nil {
		return nil, &Error{Fault: Refused, Op: op, Message: err.Error()}
	}
	k.client.Store(client)
	return client, nil
}

// newKubeClient makes its own transport, because client-go would keep one for each CA for ever.
func newKubeClient(info ClusterInfo) (*rest.RESTClient, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(info.CA) {
		return nil, errors.New("EKS gave no readable certificate authority for the cluster")
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: kubeCallTimeout,
		IdleConnTimeout:     kubeIdleTimeout,
		ForceAttemptHTTP2:   true,
	}
	return rest.UnversionedRESTClientForConfigAndClient(&rest.Config{
		Host:           info.Endpoint,
		ContentConfig:  rest.ContentConfig{ContentType: runtime.ContentTypeJSON, NegotiatedSerializer: kubeCodecs},
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
	}, &http.Client{Transport: transport})
}

// kubePath addresses a collection, an object or a subresource.
type kubePath struct {
	apiVersion, resource string
	namespace, name, sub string
}

// kubeCall is one request.
type kubeCall struct {
	op    string
	verb  string
	path  kubePath
	query map[string]string // empty values are left out
	patch types.PatchType
	body  any // sent as JSON
}

func (c kubeCall) request(client *rest.RESTClient) (*rest.Request, error) {
	root := "/apis"
	if c.path.apiVersion == "v1" {
		root = "/api"
	}
	// Callers repeat a call when it suits them; client-go would sleep through each Retry-After.
	req := client.Verb(c.verb).MaxRetries(0).SetHeader("User-Agent", k8s.Manager).
		AbsPath(root, c.path.apiVersion).
		NamespaceIfScoped(c.path.namespace, c.path.namespace != "").Resource(c.path.resource)
	// Only a list goes without a name: an empty one must never address the whole collection.
	if _, isList := c.query["limit"]; !isList {
		req.Name(c.path.name).SubResource(c.path.sub)
	}
	for key, value := range c.query {
		if value != "" {
			req.Param(key, value)
		}
	}
	if c.patch != "" {
		req.Param("fieldManager", k8s.Manager).Param("fieldValidation", metav1.FieldValidationStrict)
	}
	if c.body != nil {
		body, err := kjson.Marshal(c.body)
		if err != nil {
			return nil, err
		}
		req.SetHeader("Content-Type", cmp.Or(string(c.patch), runtime.ContentTypeJSON)).Body(body)
	}
	return req, req.Error()
}

// do makes the call and decodes the answer into out, unless that is nil.
func (k *kube) do(ctx context.Context, call kubeCall, out any) error {
	client, err := k.connect(ctx, call.op)
	if err != nil {
		return err
	}
	req, err := call.request(client)
	if err != nil {
		return &Error{Fault: Refused, Op: call.op, Message: err.Error()}
	}
	token := k.token.Load()
	kept := token != nil && time.Since(token.signed) < kubeTokenReuse
	if !kept {
		token = &kubeToken{signed: time.Now().Round(0)} // the wall clock also runs while a machine sleeps
		if token.text, err = k.aws.KubeToken(ctx); err != nil {
			return err
		}
		k.token.Store(token)
	}
	silent, cancel := context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), kubeCallTimeout)
	defer cancel()
	result := req.SetHeader("Authorization", "Bearer "+token.text).Do(silent)
	if err := result.Error(); err != nil {
		// A token dies early with the credentials that signed it, so only a new one's refusal counts.
		if apierrors.IsUnauthorized(err) && kept {
			k.token.CompareAndSwap(token, nil)
			return k.do(ctx, call, out)
		}
		if refusal, answered := kubeRefusal(call.op, err); answered {
			return refusal
		}
		// The endpoint or its CA may have changed, so the next call asks EKS again.
		if ctx.Err() == nil && k.client.CompareAndSwap(client, nil) {
			client.Client.CloseIdleConnections()
		}
		return &Error{Fault: Transient, Op: call.op, Message: err.Error()}
	}
	if out == nil {
		return nil
	}
	body, _ := result.Raw()
	if err := kjson.Unmarshal(body, out); err != nil {
		return &Error{Fault: Transient, Op: call.op, Message: "unreadable answer: " + err.Error()}
	}
	return nil
}

// kubeSelector narrows a list.
type kubeSelector struct{ labels, fields string }

// kubeList reads a whole collection. It converts each page as it arrives, so that it never holds
// more than one page of Kubernetes' large objects.
func kubeList[Wire, Ours any](ctx context.Context, k *kube, path kubePath, only kubeSelector, convert func(*Wire) Ours) ([]Ours, error) {
	call := kubeCall{op: "list " + path.resource, verb: http.MethodGet, path: path, query: map[string]string{
		"limit": strconv.Itoa(kubePageSize), "labelSelector": only.labels, "fieldSelector": only.fields,
	}}
	var all []Ours
	for {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []Wire          `json:"items"`
		}
		if err := k.do(ctx, call, &page); err != nil {
			return nil, err
		}
		all = slices.Grow(all, len(page.Items))
		for i := range page.Items {
			all = append(all, convert(&page.Items[i]))
		}
		if page.Metadata.Continue == "" {
			return all, nil
		}
		if err := beforeNextPage(ctx); err != nil {
			return nil, err
		}
		call.query["continue"] = page.Metadata.Continue
	}
}

// untilUncontested repeats a read-then-write a few times while other writers get in between.
// Controllers write status all the time, so one lost race is not worth reporting.
func untilUncontested(attempt func() error) error {
	const attempts = 5
	var err error
	for range attempts {
		if err = attempt(); !Is(err, Busy) {
			break
		}
	}
	return err
}
