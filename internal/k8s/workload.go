package k8s

import corev1 "k8s.io/api/core/v1"

// The Deployments that rackd edits.
const (
	SystemNamespace = "kube-system"
	ControllerName  = "karpenter"
	AutoscalerName  = "cluster-autoscaler"
)

// The controller's settings that rackd edits.
const (
	EnvFeatureGates      = "FEATURE_GATES"
	EnvInterruptionQueue = "INTERRUPTION_QUEUE"
)

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	Kind        string
	Namespace   string
	Name        string
	Labels      map[string]string
	Annotations map[string]string
	Replicas    int    // wanted; for a DaemonSet, the nodes that should run it
	RolledOut   bool   // every replica is of the current generation and available
	Available   int    // a Deployment's available replicas
	Updated     bool   // a Deployment has as many replicas as it wants, and all are of the current generation
	Stalled     string // why Kubernetes has given up on a Deployment's rollout, if it has
	PodLabels   map[string]string
	Tolerations []Toleration
	ZoneSpread  bool // a spread constraint or anti-affinity over zones
	Containers  []Container
	// MinAvailable is how many pods a Deployment's rollout keeps available. It stops an old one only while there are more.
	MinAvailable int
	Paused       bool       // a Deployment rolls out no edit
	Exclusion    *Exclusion // nil unless it is a Deployment whose pods cannot run side by side
}

// Exclusion is what limits the rollout of a Deployment whose pods keep each other off their nodes.
type Exclusion struct {
	// TopologyKeys are node labels. Nodes that share a value of one hold one pod between them.
	TopologyKeys []string
	NodeSelector map[string]string
	NodeAffinity *corev1.NodeAffinity
}

// Container is the container of that name, or else the first.
func (w Workload) Container(name string) Container {
	for _, container := range w.Containers {
		if container.Name == name {
			return container
		}
	}
	if len(w.Containers) == 0 {
		return Container{}
	}
	return w.Containers[0]
}

// Container is a container of a workload's pods.
type Container struct {
	Name    string
	Image   string
	Command []string
	Args    []string
	Env     map[string]string // literal values only
	// Indirect names the variables whose values come from elsewhere, such as a ConfigMap.
	Indirect []string
}

// DeploymentEdit changes parts of a Deployment. In its maps, nil removes the entry.
type DeploymentEdit struct {
	Replicas    *int               `json:"replicas,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	Container   string             `json:"container,omitempty"` // the one that the fields below edit
	Env         map[string]*string `json:"env,omitempty"`
	Command     *[]string          `json:"command,omitempty"`
	Args        *[]string          `json:"args,omitempty"`
}
