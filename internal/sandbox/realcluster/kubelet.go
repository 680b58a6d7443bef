package realcluster

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/sandbox"
)

// podDelay is how long a pod takes to start, and to stop.
const podDelay = 500 * time.Millisecond

// kubelets stands in for every node's kubelet. It registers the nodes of Karpenter's instances,
// and starts and stops pods, which run nothing.
type kubelets struct {
	client  kubernetes.Interface
	pods    corelisters.PodLister
	nodes   corelisters.NodeLister
	cluster *sandbox.Cluster

	registered         map[string]bool // by provider id
	starting, stopping timers
}

// timers hold when each pod's change falls due.
type timers map[types.UID]time.Time

func (t timers) due(pod *corev1.Pod) bool {
	if t[pod.UID].IsZero() {
		t[pod.UID] = time.Now().Add(podDelay)
	}
	return time.Now().After(t[pod.UID])
}

func newKubelets(client kubernetes.Interface, caches informers.SharedInformerFactory, cluster *sandbox.Cluster) *kubelets {
	return &kubelets{
		client: client, pods: caches.Core().V1().Pods().Lister(), nodes: caches.Core().V1().Nodes().Lister(), cluster: cluster,
		registered: map[string]bool{}, starting: timers{}, stopping: timers{},
	}
}

func (k *kubelets) sync(ctx context.Context) error {
	pods, err := k.pods.List(labels.Everything())
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			err = errors.Join(err, ignoreGone(k.syncPod(ctx, pod)))
		}
	}
	for _, instance := range k.cluster.Instances() {
		if instance.Booted && !k.registered[instance.ProviderID] {
			err = errors.Join(err, k.register(ctx, instance))
		}
	}
	return err
}

func (k *kubelets) syncPod(ctx context.Context, pod *corev1.Pod) error {
	api := k.client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds == 0: // only a finalizer holds it
		return nil
	case pod.DeletionTimestamp != nil && k.stopping.due(pod), k.nodeIsGone(ctx, pod.Spec.NodeName):
		return api.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	case pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending && k.starting.due(pod):
		pod = pod.DeepCopy()
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now())
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
		_, err := api.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	}
	return nil
}

// nodeIsGone asks the API server before it says so, since the cache may not have a new node yet.
func (k *kubelets) nodeIsGone(ctx context.Context, name string) bool {
	if _, err := k.nodes.Get(name); err == nil {
		return false
	}
	_, err := k.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

// register makes the Node of an instance, with what its NodeClaim says that it has.
func (k *kubelets) register(ctx context.Context, instance sandbox.Instance) error {
	claims, err := listClaims(ctx, k.client)
	at := slices.IndexFunc(claims, func(claim karpv1.NodeClaim) bool { return claim.Status.ProviderID == instance.ProviderID })
	if at < 0 || claims[at].DeletionTimestamp != nil {
		return err
	}
	claim := claims[at]
	node := readyNode(path.Base(instance.ProviderID), instance.ProviderID, claim.Status.Capacity, claim.Status.Allocatable)
	maps.Copy(node.Labels, claim.Labels)
	node.Spec.Taints = slices.Concat(claim.Spec.Taints, []corev1.Taint{karpv1.UnregisteredNoExecuteTaint})
	k.registered[instance.ProviderID] = true
	_, err = k.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}
