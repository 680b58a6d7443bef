package realcluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const permissionsPage = "docs/permissions.md"

// yamlBlock leaves out the lines for aws-auth, which are no object.
var yamlBlock = regexp.MustCompile("(?s)```yaml\n(apiVersion:.*?)```")

// applyDocumentedRBAC creates the objects that the permissions page tells an operator to apply.
func applyDocumentedRBAC(ctx context.Context, client kubernetes.Interface) error {
	goMod, err := goOutput("env", "GOMOD")
	if err != nil {
		return err
	}
	page, err := os.ReadFile(filepath.Join(filepath.Dir(goMod), permissionsPage))
	if err != nil {
		return err
	}
	// The API server makes this namespace too, but only soon after it is ready.
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
	if _, err := client.CoreV1().Namespaces().Create(ctx, system, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	for _, block := range yamlBlock.FindAllStringSubmatch(string(page), -1) {
		for document := range strings.SplitSeq(block[1], "\n---\n") {
			if err := createRBAC(ctx, client, document); err != nil {
				return fmt.Errorf("applying %s: %w", permissionsPage, err)
			}
		}
	}
	return nil
}

func createRBAC(ctx context.Context, client kubernetes.Interface, document string) error {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(document), nil, nil)
	rbac, options := client.RbacV1(), metav1.CreateOptions{}
	switch o := decoded.(type) {
	case *rbacv1.ClusterRole:
		_, err = rbac.ClusterRoles().Create(ctx, o, options)
	case *rbacv1.ClusterRoleBinding:
		_, err = rbac.ClusterRoleBindings().Create(ctx, o, options)
	case *rbacv1.Role:
		_, err = rbac.Roles(o.Namespace).Create(ctx, o, options)
	case *rbacv1.RoleBinding:
		_, err = rbac.RoleBindings(o.Namespace).Create(ctx, o, options)
	default:
		err = errors.Join(err, fmt.Errorf("this is no RBAC object:\n%s", document))
	}
	return err
}

// proxy passes rackd's calls on under its own identity, and notes those that are denied.
type proxy struct {
	httputil.ReverseProxy

	mu     sync.Mutex
	denied []string
}

func newProxy(member *rest.Config) (*proxy, error) {
	target, err := url.Parse(member.Host)
	if err != nil {
		return nil, err
	}
	p := &proxy{}
	p.Rewrite = func(r *httputil.ProxyRequest) { r.SetURL(target) }
	p.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	p.ModifyResponse = p.noteDenial
	p.Transport, err = rest.TransportFor(member)
	return p, err
}

func (p *proxy) noteDenial(response *http.Response) error {
	if response.StatusCode != http.StatusForbidden {
		return nil
	}
	denial := fmt.Sprintf("rackd got 403 for %s %s, with the RBAC of %s", response.Request.Method, response.Request.URL.Path, permissionsPage)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.denied, denial) {
		p.denied = append(p.denied, denial)
	}
	return nil
}

func (p *proxy) denials() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.denied)
}
