package kubesim

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

func read[T any](c *Cluster, view func(*pass) T) (T, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	p := c.newPass()
	seen := view(p)
	return seen, p.err
}

// readAll converts copies, so that the caller may change what it gets.
func readAll[Wire object, Ours any](c *Cluster, r *resource, convert func(*pass, Wire) Ours) ([]Ours, error) {
	return read(c, func(p *pass) (list []Ours) {
		for _, o := range all[Wire](p, r) {
			list = append(list, convert(p, clone(o)))
		}
		return list
	})
}

// Nodes lists the nodes by name.
func (c *Cluster) Nodes() ([]k8s.Node, error) {
	return readAll(c, nodes, func(p *pass, node *corev1.Node) k8s.Node {
		var wire kubewire.Node
		p.fail(recode(node, &wire))
		return kubewire.NodeOf(&wire)
	})
}

// Pods lists the pods of every namespace.
func (c *Cluster) Pods() ([]k8s.Pod, error) {
	return readAll(c, pods, func(_ *pass, pod *corev1.Pod) k8s.Pod { return kubewire.PodOf(pod) })
}

// Deployment fails if there is none of that name.
func (c *Cluster) Deployment(namespace, name string) (k8s.Workload, error) {
	return read(c, func(p *pass) k8s.Workload {
		if d, ok := need[*appsv1.Deployment](p, deployments, namespace, name); ok {
			return kubewire.DeploymentOf(clone(d))
		}
		return k8s.Workload{}
	})
}

// Objects lists a kind by name. It is empty if the kind's CRD is not installed.
func (c *Cluster) Objects(kind rack.Kind) ([]rack.Object, error) {
	return readAll(c, resourceOf(kind), (*pass).readObject)
}

// Object fails if there is none of that name.
func (c *Cluster) Object(kind rack.Kind, name string) (rack.Object, error) {
	return read(c, func(p *pass) rack.Object {
		if o, ok := need[object](p, resourceOf(kind), "", name); ok {
			return p.readObject(o)
		}
		return rack.Object{}
	})
}
