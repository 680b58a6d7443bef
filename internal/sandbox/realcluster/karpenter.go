package realcluster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

// maxCrashes is how often the controller is started again, as a kubelet would, before the test fails.
// It exits if one of its first calls to AWS fails, which happens now and then on a busy machine.
const maxCrashes = 3

// karpenterProgram builds the controller, which go.mod names as a tool, into the build cache.
var karpenterProgram = sync.OnceValues(func() (string, error) {
	return goOutput("tool", "-n", "github.com/aws/karpenter-provider-aws/cmd/controller")
})

// shapeLikeTheChart gives Karpenter's Deployment the defaults of its Helm chart that bear on a drain.
func shapeLikeTheChart(kube *kubesim.Cluster) error {
	_, err := karpenterProgram()
	return errors.Join(err,
		kube.EditDeployment(k8s.SystemNamespace, k8s.ControllerName, func(d *appsv1.Deployment) {
			d.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1))
			pod := &d.Spec.Template.Spec
			pod.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: d.Spec.Selector}},
			}
			pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.Spec.Selector,
			}}
		}),
		kube.PutBudget(kubesim.Budget{Namespace: k8s.SystemNamespace, Name: k8s.ControllerName, MaxUnavailable: "1"}))
}

// NodeClaims lists Karpenter's NodeClaims.
func (c *Cluster) NodeClaims(ctx context.Context) ([]karpv1.NodeClaim, error) {
	return listClaims(ctx, c.Client)
}

func listClaims(ctx context.Context, client kubernetes.Interface) ([]karpv1.NodeClaim, error) {
	body, err := client.Discovery().RESTClient().Get().AbsPath("/apis/karpenter.sh/v1/nodeclaims").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var claims karpv1.NodeClaimList
	err = json.Unmarshal(body, &claims)
	return claims.Items, err
}

// karpenter runs one controller process, for the oldest Ready pod of its Deployment and with that
// pod's variables. So an edit of the Deployment, or a drain, restarts it as it really would.
type karpenter struct {
	server *kubetest.Private
	env    []string // the sandbox's
	region string
	pods   corelisters.PodLister

	process *kubetest.Process // the latest
	leader  types.UID         // the pod that it runs for; empty once it has been stopped
	crashes int
}

func (k *karpenter) sync(context.Context) error {
	pods, err := k.pods.Pods(k8s.SystemNamespace).List(labels.SelectorFromSet(labels.Set{"app.kubernetes.io/name": k8s.ControllerName}))
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !isReady(pod) })
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == k.leader }) {
		crash := k.process.Exited()
		if crash == nil {
			return nil
		}
		if k.crashes++; k.crashes > maxCrashes {
			return crash
		}
	}
	if k.leader != "" {
		k.process.Kill()
		k.leader = ""
	}
	if len(pods) == 0 {
		return nil
	}
	return k.run(slices.MinFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }))
}

func (k *karpenter) run(pod *corev1.Pod) error {
	program, err := karpenterProgram()
	if err != nil {
		return err
	}
	var env []string
	for _, variable := range pod.Spec.Containers[0].Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	k.leader = pod.UID
	k.process, err = k.server.Spawn(program, slices.Concat(env, k.env, []string{
		"KUBECONFIG=" + k.server.Kubeconfig, "AWS_REGION=" + k.region, "DISABLE_LEADER_ELECTION=true",
		"ISOLATED_VPC=true", // it then uses its built-in on-demand prices
		// Any free port. No setting turns these two off, or keeps them to loopback.
		"METRICS_PORT=0", "HEALTH_PROBE_PORT=0",
	}))
	return err
}
