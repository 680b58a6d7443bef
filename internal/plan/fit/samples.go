package fit

import (
	"cmp"
	"slices"

	"github.com/rackd/rackd/internal/k8s"
)

// sample is a live node that shows what new ones will be like.
type sample struct {
	k8s.Node
	daemons []resident
}

// samples holds, for each group and pool and for the whole cluster, the Ready node with the fewest DaemonSet pods.
type samples map[source]*sample

type source struct{ group, pool string }

func (all samples) consider(node k8s.Node, residents []resident) {
	candidate := &sample{node, slices.DeleteFunc(slices.Clone(residents), func(r resident) bool { return r.Owner.Kind != "DaemonSet" })}
	for _, from := range []source{{node.Group(), node.Pool()}, {}} {
		if best := all[from]; best == nil || node.Ready && (!best.Ready || len(candidate.daemons) < len(best.daemons)) {
			all[from] = candidate
		}
	}
}

// daemons are the DaemonSet pods that a new node will run. They are guessed from other nodes if the source has none.
func (all samples) daemons(from source) (daemons []resident, guessed bool) {
	if found := cmp.Or(all[from], all[source{}]); found != nil {
		daemons = slices.Clone(found.daemons)
	}
	return daemons, all[from] == nil
}
