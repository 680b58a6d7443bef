package plan

import (
	"slices"
	"sync"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// widenForKarpenter adds to the scope what planKarpenter has to see, and reports whether the change concerns it.
func widenForKarpenter(in Input, scope *rack.Scope) (concerned bool) {
	before, after := in.Rack.Values, in.After.Values
	on := params.KarpenterEnabled.Of(after)
	reshapes := slices.ContainsFunc(in.named(), karpenter.Reads) || karpenter.FollowsVersion(in.Rack.Settings, in.After.Version)
	if in.names(params.KarpenterEnabled.Name) || on && reshapes {
		scope.Groups, scope.Karpenter, scope.Workloads, concerned = true, true, true, true
		scope.InstanceTypes = scope.InstanceTypes || on
	}
	if wantsQueue(before) != wantsQueue(after) || in.namesQueue() {
		scope.Karpenter, concerned = true, true
		// Reading the queue needs permissions that a rack without one can do without.
		scope.Queue = wantsQueue(before) || wantsQueue(after)
	}
	return concerned
}

// planKarpenter plans the objects, the controller and the autoscaler.
func (p *planner) planKarpenter() {
	defer p.checkOverlayEvaluation() // a drain alone can restart the controller
	if !p.reconciling() && !widenForKarpenter(p.Input, &rack.Scope{}) {
		return
	}
	was, is := p.rendered(p.objects.before), p.rendered(p.objects.after)
	first := len(p.steps)
	p.planObjects(was, is)
	p.planController(is)
	if len(p.steps) > first || len(is) > 0 && (len(was) == 0 || p.reconciling()) {
		p.checkInstalled(is)
	}
	p.checkSystemWorkloads()
	p.planAutoscaler()
	if !p.reconciling() {
		p.reviewObjects(was, is)
	}
	p.checkLaunches()
	p.warnOfRepricing()
}

// renderedObjects returns the Karpenter objects that the values ask for before and after a change: none
// while Karpenter is off. Each side is rendered once, when it is first needed, and is read only.
type renderedObjects struct{ before, after func() ([]rack.Object, error) }

func renderOnce(r rack.Rack, after rack.Settings) renderedObjects {
	once := func(s rack.Settings) func() ([]rack.Object, error) {
		return sync.OnceValues(func() ([]rack.Object, error) { return render(r.Cluster, s) })
	}
	before := once(r.Settings)
	if len(r.Diff(after)) == 0 && slices.Equal(r.Unmanaged, after.Unmanaged) {
		return renderedObjects{before, before}
	}
	return renderedObjects{before, once(after)}
}

func render(cluster string, s rack.Settings) ([]rack.Object, error) {
	if !params.KarpenterEnabled.Of(s.Values) {
		return nil, nil
	}
	return karpenter.Render(cluster, s)
}

// rendered returns one side of p.objects, and blocks the plan if that side does not render.
func (p *planner) rendered(side func() ([]rack.Object, error)) []rack.Object {
	objects, err := side()
	if err != nil {
		p.block(rack.Finding{Code: "invalid_values", Message: "the Karpenter values do not render: " + err.Error()})
	}
	return objects
}

func find(objects []rack.Object, kind rack.Kind, name string) *rack.Object {
	for i := range objects {
		if objects[i].Kind == kind && objects[i].Name == name {
			return &objects[i]
		}
	}
	return nil
}
