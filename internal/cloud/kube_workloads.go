package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
)

func (k *kube) Workloads(ctx context.Context) ([]k8s.Workload, error) {
	path := func(resource string) kubePath { return kubePath{apiVersion: "apps/v1", resource: resource} }
	var deployments, statefulSets, daemonSets []k8s.Workload
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		deployments, err = kubeList(ctx, k, path("deployments"), kubeSelector{}, kubewire.DeploymentOf)
		return err
	})
	reads.Go(func() (err error) {
		statefulSets, err = kubeList(ctx, k, path("statefulsets"), kubeSelector{}, kubewire.StatefulSetOf)
		return err
	})
	reads.Go(func() (err error) {
		daemonSets, err = kubeList(ctx, k, path("daemonsets"), kubeSelector{}, kubewire.DaemonSetOf)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	all := slices.Concat(deployments, statefulSets, daemonSets)
	slices.SortFunc(all, func(a, b k8s.Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return all, nil
}

func deploymentPath(namespace, name string) kubePath {
	return kubePath{apiVersion: "apps/v1", resource: "deployments", namespace: namespace, name: name}
}

func (k *kube) deployment(ctx context.Context, namespace, name string) (*appsv1.Deployment, error) {
	var live appsv1.Deployment
	call := kubeCall{op: "read Deployment " + namespace + "/" + name, verb: http.MethodGet, path: deploymentPath(namespace, name)}
	return &live, k.do(ctx, call, &live)
}

func (k *kube) Deployment(ctx context.Context, namespace, name string) (k8s.Workload, error) {
	live, err := k.deployment(ctx, namespace, name)
	if err != nil {
		return k8s.Workload{}, err
	}
	return kubewire.DeploymentOf(live), nil
}

// EditDeployment patches. Server-side apply would make rackd the owner of these fields, and the
// server would erase them as soon as a later edit left them out.
func (k *kube) EditDeployment(ctx context.Context, namespace, name string, edit k8s.DeploymentEdit) error {
	op := "edit Deployment " + namespace + "/" + name
	return untilUncontested(func() error {
		live, err := k.deployment(ctx, namespace, name)
		if err != nil {
			return err
		}
		patch, err := deploymentPatch(live, edit)
		if err != nil {
			return &Error{Fault: Refused, Op: op, Message: err.Error()}
		}
		if patch == nil {
			return nil
		}
		return k.do(ctx, kubeCall{op: op, verb: http.MethodPatch, path: deploymentPath(namespace, name), patch: types.StrategicMergePatchType, body: patch}, nil)
	})
}

// deploymentPatch is nil if the edit changes nothing.
func deploymentPatch(live *appsv1.Deployment, edit k8s.DeploymentEdit) (json.RawMessage, error) {
	edited := live.DeepCopy()
	if edit.Replicas != nil {
		edited.Spec.Replicas = new(int32(*edit.Replicas))
	}
	for key, value := range edit.Annotations {
		if value == nil {
			delete(edited.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&edited.ObjectMeta, key, *value)
		}
	}
	if len(edit.Env) > 0 || edit.Command != nil || edit.Args != nil {
		containers := edited.Spec.Template.Spec.Containers
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == edit.Container })
		if i < 0 {
			return nil, fmt.Errorf("it has no container named %q", edit.Container)
		}
		editContainer(&containers[i], edit)
	}
	if equality.Semantic.DeepEqual(live, edited) {
		return nil, nil
	}

	// The version then shows as a difference, which makes the patch conditional on it.
	unversioned := *live
	unversioned.ResourceVersion = ""
	before, err := json.Marshal(&unversioned)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(edited)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(before, after, appsv1.Deployment{})
}

// editContainer keeps the variables in their order, on which $(NAME) references depend.
func editContainer(c *corev1.Container, edit k8s.DeploymentEdit) {
	c.Command = ptr.Deref(edit.Command, c.Command)
	c.Args = ptr.Deref(edit.Args, c.Args)
	for _, name := range slices.Sorted(maps.Keys(edit.Env)) {
		named := func(v corev1.EnvVar) bool { return v.Name == name }
		switch value, i := edit.Env[name], slices.IndexFunc(c.Env, named); {
		case value == nil:
			c.Env = slices.DeleteFunc(c.Env, named)
		case i < 0:
			c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: *value})
		default:
			c.Env[i] = corev1.EnvVar{Name: name, Value: *value}
		}
	}
}
