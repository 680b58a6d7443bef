package steps

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Env is what the steps of one run share.
type Env struct {
	cloud.Conn
	Rack           string // its name
	Access         rack.Access
	OverwriteDrift bool
	Now            time.Time
	// Poll is the usual time between turns, and the unit of back-offs and of short waits.
	Poll  time.Duration
	Waits Waits

	// plan is the apply's steps as they stood before this run's turns.
	plan    []rack.Step
	began   time.Time // by this process's clock
	nodes   func() ([]k8s.Node, error)
	objects map[rack.Kind]func() ([]rack.Object, error)
}

// Share shows the steps of one run the whole plan, and makes them share their lists of nodes and
// objects: each is read at most once.
func (e *Env) Share(ctx context.Context, plan []rack.Step) {
	e.plan, e.began = plan, time.Now()
	e.nodes = sync.OnceValues(func() ([]k8s.Node, error) { return e.readNodes(ctx) })
	e.objects = map[rack.Kind]func() ([]rack.Object, error){}
	for _, kind := range []rack.Kind{rack.KindNodeClass, rack.KindNodePool, rack.KindNodeOverlay} {
		e.objects[kind] = sync.OnceValues(func() ([]rack.Object, error) { return e.Kube.Objects(ctx, kind) })
	}
}

// nodeCounter is a Spec whose step counts the nodes of the group that is its target.
type nodeCounter interface{ countsNodes() }

// readNodes lists the nodes of the groups and pools that the plan names, so that the rest of a
// large cluster costs nothing.
func (e *Env) readNodes(ctx context.Context) ([]k8s.Node, error) {
	var groups, pools []string
	for _, step := range e.plan {
		spec := SpecOf(step)
		if _, counts := spec.(nodeCounter); counts {
			groups = append(groups, step.Target)
		}
		if trim, ok := spec.(*TrimGroups); ok {
			groups = append(groups, trim.groupNames()...)
		}
		if drain := DrainOf(spec); drain != nil {
			groups, pools = append(groups, drain.Groups...), append(pools, drain.Pools...)
		}
		for _, successor := range slices.Concat(step.Successors, step.UndoSuccessors) {
			if successor.Group != "" {
				groups = append(groups, successor.Group)
			}
		}
	}
	labelled := func(label string, values []string) ([]k8s.Node, error) {
		if slices.Sort(values); len(values) == 0 {
			return nil, nil
		}
		return e.Kube.Nodes(ctx, label+" in ("+strings.Join(slices.Compact(values), ",")+")")
	}
	ofGroups, err := labelled(k8s.LabelNodeGroup, groups)
	if err != nil {
		return nil, err
	}
	ofPools, err := labelled(k8s.LabelNodePool, pools)
	return append(slices.DeleteFunc(ofGroups, func(node k8s.Node) bool { return node.Pool() != "" }), ofPools...), err
}

// Waits are how long steps allow for things whose pace the cluster sets, whatever the poll.
type Waits struct {
	// Unschedulable is how long an evicted pod's replacement may go without a node, while none is on its way.
	Unschedulable time.Duration
	// Verdict is how long Karpenter may take to report an object Ready or failed.
	Verdict time.Duration
	// LoadBalancers is how long load balancers get to stop sending to a node, before it is deleted.
	LoadBalancers time.Duration
}

// DefaultWaits are those of a real server. Only tests use others.
var DefaultWaits = Waits{Unschedulable: 3 * time.Minute, Verdict: 150 * time.Second, LoadBalancers: time.Minute}
