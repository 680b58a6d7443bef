package fit

import (
	corev1 "k8s.io/api/core/v1"
	karpresources "sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// pool is a Karpenter pool that remains.
type pool struct {
	*foresight.Pools
	name        string
	idle, doubt string // why it launches no node, or may not
	// daemons are the requests of the DaemonSets on its new nodes. Without a live node of the pool, they are a guess.
	daemons corev1.ResourceList
	guessed bool
	left    map[corev1.ResourceName]float64 // of its limits
	used    map[corev1.ResourceName]float64 // of those, in the simulation
}

func (j *judge) addPools(seen samples) {
	pools := foresight.NewPools(j.Cluster)
	for _, object := range j.Cluster.Objects {
		if object.Kind != rack.KindNodePool {
			continue
		}
		p := &pool{Pools: pools, name: object.Name, doubt: j.PoolDoubt, left: pools.Left(object.Name), used: map[corev1.ResourceName]float64{}}
		if why, certain := pools.Idle(p.name); certain {
			p.idle = "pool " + p.name + " " + why
		} else if why != "" {
			p.doubt = "pool " + p.name + " " + why
		}
		var daemons []resident
		daemons, p.guessed = seen.daemons(source{pool: p.name})
		pods := make([]*corev1.Pod, len(daemons))
		for i, daemon := range daemons {
			pods[i] = &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: daemon.Requests}}}}}
		}
		p.daemons = karpresources.RequestsForPods(pods...)
		j.pools = append(j.pools, p)
	}
}
