package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// projection is a rack and its cluster as they will be once some steps have run. Each step moves it
// toward that step's goal, so it does no harm if the observation shows a part of the work already.
// It owns its slices, and replaces what they point to rather than edit it.
type projection struct {
	rack    rack.Rack
	cluster rack.Cluster

	needs     rack.Scope // of the plans made on the way
	warnings  []rack.Finding
	overwrite bool // the current apply has overwrite_drift
	started   int  // counts the nodes that it has added, to name them
	// displaced has the former node of each pod, by its ID, that the current apply has evicted.
	displaced map[string]k8s.Node
}

func newProjection(r rack.Rack, cluster rack.Cluster) *projection {
	cluster.Groups, cluster.ScalingGroups = slices.Clone(cluster.Groups), maps.Clone(cluster.ScalingGroups)
	r.Retiring, cluster.Nodes, cluster.Pods = slices.Clone(r.Retiring), slices.Clone(cluster.Nodes), slices.Clone(cluster.Pods)
	cluster.Objects, cluster.DisruptionBudgets = slices.Clone(cluster.Objects), slices.Clone(cluster.DisruptionBudgets)
	return &projection{rack: r, cluster: cluster, displaced: map[string]k8s.Node{}}
}

// do carries out one of an apply's steps. A kind that changes nothing that a later plan reads needs no case.
func (p *projection) do(step step) {
	p.finishWave(step)
	switch spec := step.spec.(type) {
	case *steps.SetAuthMode:
		if !p.cluster.AuthMode.AllowsAccessEntries() {
			p.cluster.AuthMode = rack.AuthAPIAndConfigMap
		}
	case *steps.UpdateGroup:
		p.updateGroup(step.Target, spec.Want)
		p.awaitNodes(step.Target, spec.Nodes, "")
	case *steps.CreateGroup:
		p.createGroup(*spec)
	case *steps.RollGroup:
		p.rollGroup(step.Target, spec.To)
	case *steps.DeleteGroup:
		p.removeGroup(step.Target)
	case *steps.DrainNodes:
		p.removeNodes(spec.Drain)
	case *steps.TrimGroups:
		p.trim(step.Step, *spec)
	case *steps.FreeNodes:
		p.free(func(node k8s.Node) bool { return slices.Contains(spec.Marked, node.Name) }, spec.Cordoned)
	case *steps.ApplyObject:
		p.applyObject(step.Step, *spec)
	case *steps.DeleteObject:
		p.removeObject(spec.Object)
	case *steps.EditDeployment:
		p.editDeployment(step.Target, *spec)
	case *steps.CreateQueue:
		p.cluster.Queue = completeQueue
	case *steps.DeleteQueue:
		p.cluster.Queue = rack.Queue{}
	}
}

var completeQueue = rack.Queue{Exists: true, Ours: true, Complete: true}

// undo reverses a step, however far it came.
func (p *projection) undo(step step) {
	if trim, ok := step.spec.(*steps.TrimGroups); ok {
		p.finishWave(step)
		p.stopTrim(step.Step, *trim)
		return
	}
	if _, roll := step.spec.(*steps.RollGroup); roll && step.Status == rack.StepFailed {
		return // the group keeps its version
	}
	if step.Reversibility == rack.Sticky || step.Journal.Kept {
		p.do(step)
		return
	}
	p.finishWave(step)
	switch spec := step.spec.(type) {
	case *steps.UpdateGroup:
		p.undoUpdate(step.Step, spec.Want)
	case *steps.CapGroup:
		p.undoUpdate(step.Step, rack.GroupUpdate{})
	case *steps.CreateGroup:
		p.removeGroup(step.Target)
	case *steps.DrainNodes:
		p.free(spec.Drain.Holds, steps.StateOf[steps.Draining](step.Step).Drain.Cordoned)
	case *steps.ApplyObject:
		if previous := spec.Restored(steps.StateOf[steps.ApplyState](step.Step)); previous != nil {
			p.putObject(*previous)
		} else {
			p.removeObject(spec.Object)
		}
	case *steps.DeleteObject:
		p.putObject(spec.Object)
	case *steps.EditDeployment:
		back := steps.EditDeployment{Edit: spec.Restore, Available: spec.Available}
		if spec.Gate != nil {
			back.Gate = new(!*spec.Gate)
		}
		p.editDeployment(step.Target, back)
	case *steps.CreateQueue:
		p.cluster.Queue = rack.Queue{}
	case *steps.DeleteQueue:
		p.cluster.Queue = completeQueue
	}
}

// applyObject leaves alone a hand edit that the step has not overwritten and will not, so that it shows as drift.
func (p *projection) applyObject(step rack.Step, change steps.ApplyObject) {
	live := find(p.cluster.Objects, change.Object.Kind, change.Object.Name)
	is := func(object *rack.Object) bool { return object != nil && len(karpenter.Diff(*live, *object)) == 0 }
	if live == nil || is(&change.Object) || !step.Journal.Sent && (p.overwrite || is(change.Previous)) {
		p.putObject(change.Object)
	}
	if !change.NoWait {
		p.controllerRuns()
	}
}

func (p *projection) putObject(object rack.Object) {
	object = karpenter.Defaulted(object)
	if object.Kind == rack.KindNodeClass {
		object = (&planner{cluster: p.cluster}).resolved(object)
		for i, pool := range p.cluster.Objects {
			if pool.ClassName() == object.Name { // which is Ready once its class is
				p.cluster.Objects[i] = asReady(pool)
			}
		}
	}
	object = asReady(object)
	if live := find(p.cluster.Objects, object.Kind, object.Name); live != nil {
		*live = object
		return
	}
	// Each kind is listed by name, and a plan's removals follow that order.
	p.cluster.Objects = append(p.cluster.Objects, object)
	slices.SortStableFunc(p.cluster.Objects, func(a, b rack.Object) int {
		return slices.Compare([]string{string(a.Kind), a.Name}, []string{string(b.Kind), b.Name})
	})
}

func asReady(object rack.Object) rack.Object {
	object.Conditions = []rack.Condition{{Type: "Ready", Status: "True", Generation: object.Generation}}
	return object
}

func (p *projection) removeObject(object rack.Object) {
	p.cluster.Objects = slices.DeleteFunc(p.cluster.Objects, func(live rack.Object) bool { return live.ID() == object.ID() })
	if object.Kind == rack.KindNodePool {
		p.removeNodes(steps.Drain{Pools: []string{object.Name}})
	}
}

// controllerRuns is for a step that ends only once the controller runs.
func (p *projection) controllerRuns() {
	if controller := p.cluster.Controller; controller != nil && controller.Available == 0 {
		p.cluster.Controller = new(*controller)
		p.cluster.Controller.Available = controller.Replicas
	}
}

func (p *projection) editDeployment(name string, change steps.EditDeployment) {
	edit, gate, target := change.Edit, change.Gate, &p.cluster.Controller
	if name == k8s.AutoscalerName {
		target = &p.cluster.Autoscaler
	}
	if *target == nil {
		return
	}
	next := **target
	if edit.Replicas != nil {
		next.Replicas = *edit.Replicas
	}
	next.Available, next.Updated, next.RolledOut = cmp.Or(change.Available, next.Replicas), true, true
	next.Annotations, next.Containers = patched(next.Annotations, edit.Annotations), slices.Clone(next.Containers)
	for i := range next.Containers {
		container := &next.Containers[i]
		if container.Name != next.Container(edit.Container).Name {
			continue
		}
		container.Env = patched(container.Env, edit.Env)
		if gate != nil {
			container.Env[k8s.EnvFeatureGates] = karpenter.WithGate(container.Env[k8s.EnvFeatureGates], *gate)
		}
		if edit.Command != nil {
			container.Command = p.withScalingGroups(*edit.Command)
		}
		if edit.Args != nil {
			container.Args = p.withScalingGroups(*edit.Args)
		}
	}
	*target = &next
}

// withScalingGroups is the command line with the names of the Auto Scaling groups that exist by now.
func (p *projection) withScalingGroups(words []string) []string {
	words = slices.Clone(words)
	for i := range words {
		for _, group := range p.cluster.Groups {
			if len(group.AutoScalingGroups) > 0 {
				words[i] = strings.ReplaceAll(words[i], steps.PendingScalingGroup(group.Name), group.AutoScalingGroups[0])
			}
		}
	}
	return words
}

// patched is a copy of a map with some entries set, and those that are nil removed.
func patched(old map[string]string, patch map[string]*string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, old)
	for key, value := range patch {
		if value == nil {
			delete(next, key)
		} else {
			next[key] = *value
		}
	}
	return next
}
