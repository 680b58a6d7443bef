package realtest

import (
	"fmt"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/sandbox/realcluster"
)

const (
	namespace  = metav1.NamespaceDefault
	systemNode = "convox.io/system-node"
)

var controller = realcluster.Workload{Kind: "Deployment", Namespace: k8s.SystemNamespace, Name: k8s.ControllerName}

// trait shapes the pods of a workload.
type trait func(*corev1.PodTemplateSpec)

func podsOf(name string, traits ...trait) corev1.PodTemplateSpec {
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{NodeSelector: map[string]string{}, Containers: []corev1.Container{{
			Name: "main", Image: name, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}},
		}}},
	}
	for _, shape := range traits {
		shape(&pod)
	}
	return pod
}

func selecting(label, value string) trait {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector[label] = value }
}

func tolerating(key string) trait {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

func onSystemNodes(pod *corev1.PodTemplateSpec) {
	selecting(systemNode, "true")(pod)
	tolerating(systemNode)(pod)
}

func requesting(name corev1.ResourceName, quantity string) trait {
	return func(pod *corev1.PodTemplateSpec) {
		resources := pod.Spec.Containers[0].Resources
		resources.Requests[name], resources.Limits[name] = resource.MustParse(quantity), resource.MustParse(quantity)
	}
}

// preferring has a pod go to a dedicated pool while that exists, and lets it run elsewhere.
func preferring(pool string) trait {
	return func(pod *corev1.PodTemplateSpec) {
		tolerating("dedicated-node")(pod)
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: k8s.LabelNodePool, Operator: corev1.NodeSelectorOpIn, Values: []string{pool}}},
			}}},
		}}
	}
}

// spreadByHost is a hard constraint, with that nodeTaintsPolicy.
func spreadByHost(taints corev1.NodeInclusionPolicy) trait {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: metav1.SetAsLabelSelector(pod.Labels), NodeTaintsPolicy: &taints,
		}}
	}
}

// submit creates a Deployment.
func (s *scene) submit(name string, replicas int, traits ...trait) realcluster.Workload {
	s.t.Helper()
	pods := podsOf(name, traits...)
	_, err := s.cluster.Client.AppsV1().Deployments(namespace).Create(s.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: metav1.SetAsLabelSelector(pods.Labels), Template: pods},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return realcluster.Workload{Kind: "Deployment", Namespace: namespace, Name: name}
}

// deploy is submit, and waits until every replica is Ready.
func (s *scene) deploy(name string, replicas int, traits ...trait) realcluster.Workload {
	s.t.Helper()
	workload := s.submit(name, replicas, traits...)
	s.awaitReady(workload, replicas)
	return workload
}

// deployStateful is deploy, for a StatefulSet.
func (s *scene) deployStateful(name string, replicas int, traits ...trait) realcluster.Workload {
	s.t.Helper()
	pods := podsOf(name, traits...)
	_, err := s.cluster.Client.AppsV1().StatefulSets(namespace).Create(s.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(replicas)), Selector: metav1.SetAsLabelSelector(pods.Labels), Template: pods},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	workload := realcluster.Workload{Kind: "StatefulSet", Namespace: namespace, Name: name}
	s.awaitReady(workload, replicas)
	return workload
}

// protect gives the workload a disruption budget of one pod.
func (s *scene) protect(workload realcluster.Workload) realcluster.Workload {
	s.t.Helper()
	require.NoError(s.t, s.cluster.Kube.PutBudget(kubesim.Budget{Name: workload.Name, MaxUnavailable: "1"}))
	s.until("the budget of "+workload.String()+" to allow a disruption", func() bool {
		budget, err := s.cluster.Client.PolicyV1().PodDisruptionBudgets(namespace).Get(s.t.Context(), workload.Name, metav1.GetOptions{})
		require.NoError(s.t, err)
		return budget.Status.DisruptionsAllowed == 1
	})
	return workload
}

func (s *scene) awaitReady(workload realcluster.Workload, replicas int) {
	s.t.Helper()
	s.until(fmt.Sprintf("%s to have %d Ready pods", workload, replicas), func() bool { return len(s.cluster.ReadyOn(workload)) == replicas })
}

// readyOn names the node of each Ready pod of the workload.
func (s *scene) readyOn(workload realcluster.Workload) []string {
	s.t.Helper()
	nodes, err := s.cluster.ReadyNow(s.t.Context(), workload)
	require.NoError(s.t, err)
	return nodes
}

func (s *scene) nodes(selector string) []corev1.Node {
	s.t.Helper()
	nodes, err := s.cluster.Client.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(s.t, err)
	return nodes.Items
}

func (s *scene) poolNodes(pool string) (names []string) {
	s.t.Helper()
	for _, node := range s.nodes(k8s.LabelNodePool + "=" + pool) {
		names = append(names, node.Name)
	}
	return names
}

// remove deletes a Deployment, and waits until its pods have gone.
func (s *scene) remove(workload realcluster.Workload) {
	s.t.Helper()
	require.NoError(s.t, s.cluster.Client.AppsV1().Deployments(namespace).Delete(s.t.Context(), workload.Name, metav1.DeleteOptions{}))
	s.until("the pods of "+workload.String()+" to go", func() bool { return len(s.pods(workload.Name)) == 0 })
}

func (s *scene) pods(app string) []corev1.Pod {
	s.t.Helper()
	pods, err := s.cluster.Client.CoreV1().Pods(namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	require.NoError(s.t, err)
	return pods.Items
}

// requireLaunches proves that a pool works, with more pods than its nodes can hold.
func (s *scene) requireLaunches(pool string) {
	s.t.Helper()
	before := s.poolNodes(pool)
	probe := s.deploy("probe", len(before)+1, selecting(k8s.LabelNodePool, pool), tolerating("dedicated-node"), onePerNode)
	require.Greater(s.t, len(s.poolNodes(pool)), len(before))
	s.remove(probe)
}

func onePerNode(pod *corev1.PodTemplateSpec) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 8080}}
}

// runJob starts a Job, and waits until its pod runs.
func (s *scene) runJob(name string, retries int32, traits ...trait) {
	s.t.Helper()
	pods := podsOf(name, traits...)
	pods.Spec.RestartPolicy = corev1.RestartPolicyNever
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{BackoffLimit: &retries, Template: pods}}
	_, err := s.cluster.Client.BatchV1().Jobs(namespace).Create(s.t.Context(), job, metav1.CreateOptions{})
	require.NoError(s.t, err)
	s.awaitReady(realcluster.Workload{Kind: "Job", Namespace: namespace, Name: name}, 1)
}
