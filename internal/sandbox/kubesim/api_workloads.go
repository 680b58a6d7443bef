package kubesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/rackd/rackd/internal/k8s"
)

// Workload describes a Deployment, StatefulSet or DaemonSet. Only Name is required.
type Workload struct {
	Kind      string // Deployment, if empty
	Namespace string // default, if empty
	Name      string
	Replicas  int

	// The rest describes its pods, which have the label app=NAME unless Labels says otherwise. The workload has Labels too.
	Labels       map[string]string
	Annotations  map[string]string
	NodeSelector map[string]string
	Tolerations  []k8s.Toleration
	Container    k8s.Container // see also CrashingImage
	EmptyDir     bool
	ZoneSpread   bool // declared, but the scheduler does not act on it
	AvoidPools   bool // it runs on no node of Karpenter's
	// Customize edits the pods' spec last. Of what it may add, the scheduler acts only on node affinity.
	Customize func(*corev1.PodSpec)
}

func metaOf(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Name: name}
}

func (w Workload) selector() *metav1.LabelSelector {
	if w.Labels["app"] != "" { // which other workloads may share
		return &metav1.LabelSelector{MatchLabels: maps.Clone(w.Labels)}
	}
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.Name}}
}

func (w Workload) template() corev1.PodTemplateSpec {
	labels := w.selector().MatchLabels
	maps.Copy(labels, w.Labels)
	container := corev1.Container{
		Name: cmp.Or(w.Container.Name, "main"), Image: cmp.Or(w.Container.Image, w.Name), Command: w.Container.Command, Args: w.Container.Args,
	}
	for _, name := range slices.Sorted(maps.Keys(w.Container.Env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: w.Container.Env[name]})
	}
	spec := corev1.PodSpec{NodeSelector: w.NodeSelector, Containers: []corev1.Container{container}}
	for _, t := range w.Tolerations {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect),
		})
	}
	if w.EmptyDir {
		spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	if w.ZoneSpread {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: w.selector(),
		}}
	}
	if w.AvoidPools {
		spec.Affinity = requiring(corev1.NodeSelectorRequirement{Key: k8s.LabelNodePool, Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	if w.Customize != nil {
		w.Customize(&spec)
	}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: w.Annotations}, Spec: spec}
	return *template.DeepCopy()
}

func requiring(requirements ...corev1.NodeSelectorRequirement) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}},
	}}}
}

// PutWorkload adds a workload, or replaces the one of that name.
func (c *Cluster) PutWorkload(w Workload) error {
	return c.arrange(func(p *pass) { p.putWorkload(w) })
}

func (p *pass) putWorkload(w Workload) {
	meta, replicas := metaOf(w.Namespace, w.Name), new(int32(w.Replicas))
	meta.Labels = maps.Clone(w.Labels)
	switch r := p.workloadResource(w); r {
	case deployments:
		p.put(r, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: w.selector(), Template: w.template()}})
	case statefulSets:
		p.put(r, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas, Selector: w.selector(), Template: w.template()}})
	case daemonSets:
		p.put(r, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: w.selector(), Template: w.template()}})
	}
}

func (p *pass) workloadResource(w Workload) *resource {
	r := workloadResources[cmp.Or(w.Kind, deployments.kind)]
	if r == nil {
		p.fail(fmt.Errorf("%q is not Deployment, StatefulSet or DaemonSet", w.Kind))
	}
	return r
}

// RemoveWorkload removes the workload of that kind, namespace and name, with its pods.
func (c *Cluster) RemoveWorkload(w Workload) error {
	return c.arrange(func(p *pass) { p.removeNamed(p.workloadResource(w), metaOf(w.Namespace, w.Name).Namespace, w.Name) })
}

// EditDeployment changes a Deployment as `kubectl edit` would.
func (c *Cluster) EditDeployment(namespace, name string, edit func(*appsv1.Deployment)) error {
	return c.arrange(func(p *pass) {
		if live, ok := need[*appsv1.Deployment](p, deployments, namespace, name); ok {
			next := clone(live)
			edit(next)
			p.update(deployments, next, handEditor)
		}
	})
}

// Pod describes a pod that nothing starts again once it is gone. Only Name is required.
type Pod struct {
	Namespace   string // default, if empty
	Name        string
	Node        string // the scheduler's choice, if empty
	Labels      map[string]string
	Annotations map[string]string
	Job         string // the Job that owns it; if empty, it has no controller
	Mirror      bool   // needs Node
	EmptyDir    bool
	Ends        bool // its restart policy is Never, as a Job's pod's always is here
	Finished    bool
}

// AddPod adds a single pod.
func (c *Cluster) AddPod(pod Pod) error {
	template := Workload{Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations, EmptyDir: pod.EmptyDir}.template()
	o := &corev1.Pod{ObjectMeta: metaOf(pod.Namespace, pod.Name), Spec: template.Spec}
	o.Labels, o.Annotations, o.Spec.NodeName = template.Labels, template.Annotations, pod.Node
	if pod.Ends || pod.Job != "" {
		o.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if pod.Job != "" {
		o.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: pod.Job, UID: uuid.NewUUID(), Controller: new(true)}}
	}
	if pod.Mirror {
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, corev1.MirrorPodAnnotationKey, pod.Name)
	}
	return c.arrange(func(p *pass) {
		p.create(pods, o)
		if live, ok := need[*corev1.Pod](p, pods, o.Namespace, o.Name); ok && pod.Finished {
			p.setPodStatus(live, corev1.PodSucceeded, nil)
		}
	})
}

// AddJob adds a Job. It starts no pods: AddPod gives it some.
func (c *Cluster) AddJob(namespace, name string, backoffLimit int32) error {
	template := Workload{Name: name}.template()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	job := &batchv1.Job{ObjectMeta: metaOf(namespace, name), Spec: batchv1.JobSpec{BackoffLimit: &backoffLimit, Template: template}}
	return c.arrange(func(p *pass) { p.create(jobs, job) })
}

// RemovePod deletes a pod, whatever the budgets say.
func (c *Cluster) RemovePod(namespace, name string) error {
	return c.arrange(func(p *pass) { p.removeNamed(pods, metaOf(namespace, name).Namespace, name) })
}

// Budget describes a PodDisruptionBudget.
type Budget struct {
	Namespace string // default, if empty
	Name      string
	Selector  map[string]string // app=NAME, if nil
	// One of these is set, to a count or a percentage.
	MinAvailable, MaxUnavailable string
}

// PutBudget adds a PodDisruptionBudget, or replaces the one of that name.
func (c *Cluster) PutBudget(b Budget) error {
	return c.arrange(func(p *pass) { p.putBudget(b) })
}

func (p *pass) putBudget(b Budget) {
	spec := policyv1.PodDisruptionBudgetSpec{Selector: Workload{Name: b.Name}.selector()}
	if b.Selector != nil {
		spec.Selector.MatchLabels = maps.Clone(b.Selector)
	}
	share := new(intstr.Parse(b.MinAvailable + b.MaxUnavailable))
	if _, err := intstr.GetScaledValueFromIntOrPercent(share, 0, true); err != nil || b.MinAvailable != "" && b.MaxUnavailable != "" {
		p.fail(fmt.Errorf("budget %s needs a count or a percentage in one of MinAvailable and MaxUnavailable", b.Name))
	}
	if b.MinAvailable != "" {
		spec.MinAvailable = share
	} else {
		spec.MaxUnavailable = share
	}
	p.put(budgets, &policyv1.PodDisruptionBudget{ObjectMeta: metaOf(b.Namespace, b.Name), Spec: spec})
}

// RemoveBudget removes a PodDisruptionBudget, if it exists.
func (c *Cluster) RemoveBudget(namespace, name string) error {
	return c.arrange(func(p *pass) { p.removeNamed(budgets, metaOf(namespace, name).Namespace, name) })
}
