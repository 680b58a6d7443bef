package plan

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// objectsAfter is the cluster's Karpenter objects as the plan leaves them. Those that it writes have no status.
func (p *planner) objectsAfter() []rack.Object {
	objects := slices.Clone(p.cluster.Objects)
	for _, step := range p.steps {
		if step.object() == nil {
			continue
		}
		objects = slices.DeleteFunc(objects, func(object rack.Object) bool { return object.ID() == step.Target })
		if isKind[steps.ApplyObject](step) {
			objects = append(objects, *step.object())
		}
	}
	return objects
}

// checkLaunches blocks a write that leaves a pool with no image or subnet to launch from. What
// Karpenter will find for a class is not always known, so the last write also checks afterwards.
func (p *planner) checkLaunches() {
	objects := p.objectsAfter()
	for _, pool := range objects {
		class := find(objects, rack.KindNodeClass, pool.ClassName())
		if pool.Kind != rack.KindNodePool || class == nil {
			continue
		}
		last := p.lastWrite(pool, *class)
		if last == nil {
			continue
		}
		resolved := p.resolved(*class)
		problem := foresight.LaunchProblem(pool, resolved, p.cluster.InstanceTypes)
		if problem != nil && reflect.DeepEqual(problem, p.liveLaunchProblem(pool.Name)) {
			p.warn(*problem) // an old problem does not stand in the way of an unrelated change
			continue
		}
		last.Launching = append(last.Launching, pool.Name)
		if problem == nil {
			p.warnOfMissingImages(pool, resolved)
		}
		explained := slices.ContainsFunc(p.plan.Blockers, func(blocker rack.Finding) bool {
			return blocker.Code == "pool_matches_nothing" && blocker.Resource == pool.ID()
		})
		if problem != nil && !explained {
			p.block(*problem)
		}
	}
}

// warnOfMissingImages names an architecture that the pool asks for and that none of its images has.
// Karpenter chooses instance types without regard to the images.
func (p *planner) warnOfMissingImages(pool, class rack.Object) {
	if len(class.Images) == 0 || !pool.Requires(corev1.LabelArchStable) {
		return
	}
	for _, arch := range architectures(pool) {
		runs := func(image rack.Image) bool {
			return scheduling.NewNodeSelectorRequirements(image.Requirements...).Get(corev1.LabelArchStable).Has(arch)
		}
		if !slices.ContainsFunc(class.Images, runs) {
			p.warn(rack.Finding{
				Code: "architecture_without_image", Resource: pool.ID(), Remedy: "select an image for " + arch + " in amiSelectorTerms, or leave that architecture out",
				Message: fmt.Sprintf("%s allows %s and %s has no image for it, so launches for pods that need %[2]s fail", pool.ID(), arch, class.ID()),
			})
		}
	}
}

// lastWrite is the latest of the writes to a pool and its class that wait for Karpenter, or nil.
func (p *planner) lastWrite(pool, class rack.Object) (last *steps.ApplyObject) {
	latest := -1
	for step, write := range ofKind[steps.ApplyObject](p.steps) {
		if !write.NoWait && (step.Target == pool.ID() || step.Target == class.ID()) && step.Stage > latest {
			last, latest = write, step.Stage
		}
	}
	return last
}

func (p *planner) liveLaunchProblem(name string) *rack.Finding {
	pool := find(p.cluster.Objects, rack.KindNodePool, name)
	if pool == nil {
		return nil
	}
	class := find(p.cluster.Objects, rack.KindNodeClass, pool.ClassName())
	if class == nil {
		return nil
	}
	return foresight.LaunchProblem(*pool, *class, p.cluster.InstanceTypes)
}

// resolved is the class with the images and zones that Karpenter has found for the same selectors in any Ready class.
func (p *planner) resolved(class rack.Object) rack.Object {
	if class.Ready() {
		return class
	}
	class.Images, class.Zones = nil, nil
	for _, live := range p.cluster.Objects {
		if live.Kind != rack.KindNodeClass || !live.Ready() {
			continue
		}
		same := func(field string) bool { return reflect.DeepEqual(live.Spec[field], class.Spec[field]) }
		if same("amiSelectorTerms") {
			class.Images = live.Images
		}
		if same("subnetSelectorTerms") {
			class.Zones = live.Zones
		}
	}
	return class
}
