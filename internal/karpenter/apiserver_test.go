package karpenter

import (
	"context"
	"testing"
	"time"

	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params/paramstest"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

// karpenterAPI installs the CRDs in a real API server, and returns a client for each kind.
func karpenterAPI(t *testing.T) map[rack.Kind]dynamic.ResourceInterface {
	access := rest.CopyConfig(kubetest.Server(t))
	access.QPS = -1
	client, err := dynamic.NewForConfig(access)
	require.NoError(t, err)
	crds := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	kinds := map[rack.Kind]dynamic.ResourceInterface{}
	for _, crd := range awsapis.CRDs {
		_, err := crds.Create(t.Context(), &unstructured.Unstructured{Object: asObject(clone(crd))}, metav1.CreateOptions{})
		require.NoError(t, err)
		kinds[rack.Kind(crd.Spec.Names.Kind)] = client.Resource(
			schema.GroupVersionResource{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Resource: crd.Spec.Names.Plural})
	}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		for _, kind := range kinds {
			_, err := kind.List(t.Context(), metav1.ListOptions{})
			require.NoError(collect, err)
		}
	}, 2*time.Minute, 100*time.Millisecond)
	return kinds
}

func TestAgainstARealAPIServer(t *testing.T) {
	t.Parallel()
	kinds, dryRun := karpenterAPI(t), []string{metav1.DryRunAll}
	requireApplies := func(ctx context.Context, t require.TestingT, v rack.Values) {
		for id, object := range render(t, v) {
			stored, err := kinds[object.Kind].Apply(ctx, object.Name, &unstructured.Unstructured{Object: object.Manifest()},
				metav1.ApplyOptions{FieldManager: k8s.Manager, DryRun: dryRun})
			require.NoError(t, err, id)
			require.Equal(t, Defaulted(object).Spec, stored.Object["spec"], id)
		}
	}

	t.Run("it takes the accepted cases", func(t *testing.T) {
		for _, c := range paramstest.Cases(t) {
			if v, problems := try(c.Set); problems == nil && Affects(rack.Settings{}.Diff(rack.Settings{Values: v})) {
				requireApplies(t.Context(), t, v)
			}
		}
	})
	t.Run("it takes whatever Validate accepts", rapid.MakeCheck(func(t *rapid.T) {
		requireApplies(t.Context(), t, drawAccepted(t))
	}))
	t.Run("Check gives its verdict", rapid.MakeCheck(func(t *rapid.T) {
		v, _ := try(draw(t, true))
		objects, err := Render(cluster, current(v))
		require.NoError(t, err)
		for _, object := range objects {
			_, err := kinds[object.Kind].Create(t.Context(), &unstructured.Unstructured{Object: object.Manifest()},
				metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
			if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
				require.NotEmpty(t, Check(object), err)
			} else {
				require.NoError(t, err)
				require.Empty(t, Check(object))
			}
		}
	}))
}
