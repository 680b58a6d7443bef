package plan

import (
	"cmp"
	"maps"
	"slices"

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
	overwrite bool // the apply in hand has overwrite_drift
	started   int  // counts the nodes that it has added, to name them
	// displaced has the former node of each pod, by its ID, that the apply in hand has evicted.
	displaced map[string]k8s.Node
}

func newProjection(r rack.Rack, cluster rack.Cluster) *projection {
	cluster = withTemplatesByName(cluster)
	r.Retiring, cluster.Nodes, cluster.Pods = slices.Clone(r.Retiring), slices.Clone(cluster.Nodes), slices.Clone(cluster.Pods)
	cluster.Objects, cluster.DisruptionBudgets = slices.Clone(cluster.Objects), slices.Clone(cluster.DisruptionBudgets)
	return &projection{rack: r, cluster: cluster, displaced: map[string]k8s.Node{}}
}

// withTemplatesByName leaves out the IDs of the launch templates that rackd made. A replacement's name
// derives from its predecessor's template, and a plan behind a queue cannot know an ID that AWS has
// yet to choose.
func withTemplatesByName(cluster rack.Cluster) rack.Cluster {
	cluster.Groups = slices.Clone(cluster.Groups)
	for i, group := range cluster.Groups {
		if group.Template != nil && group.Template.Name == group.Name {
			cluster.Groups[i].Template = new(*group.Template)
			cluster.Groups[i].Template.ID = ""
		}
	}
	return cluster
}

// do carries out one of an apply's steps.
func (p *projection) do(step rack.Step) {
	p.settle(step)
	switch step.Kind {
	case rack.StepAuthMode:
		if !p.cluster.AuthMode.AllowsAccessEntries() {
			p.cluster.AuthMode = rack.AuthAPIAndConfigMap
		}
	case rack.StepUpdateGroup:
		p.updateGroup(step.Target, step.Group.Want)
		p.awaitNodes(step.Target, step.Group.Nodes, "")
	case rack.StepCapGroup: // of a group that is about to go
	case rack.StepCreateGroup:
		p.createGroup(*step.NewGroup)
	case rack.StepDeleteGroup:
		p.removeGroup(step.Target)
	case rack.StepDrain:
		p.removeNodes(*step.Drain)
	case rack.StepUncordon:
		p.free(*step.Drain)
	case rack.StepApplyObject:
		p.applyObject(step)
	case rack.StepDeleteObject:
		p.removeObject(step.Object.Object)
	case rack.StepEditDeployment:
		p.editDeployment(step.Target, *step.Deployment)
	case rack.StepCreateQueue:
		p.cluster.Queue = rack.Queue{Exists: true, Ours: true, Complete: true}
	case rack.StepDeleteQueue:
		p.cluster.Queue = rack.Queue{}
	}
}

// undo reverses a step, however far it came.
func (p *projection) undo(step rack.Step) {
	p.settle(step)
	switch step.Kind {
	case rack.StepAuthMode: // which has no way back
		p.do(step)
	case rack.StepUpdateGroup, rack.StepCapGroup:
		p.undoUpdate(step)
	case rack.StepCreateGroup:
		p.removeGroup(step.Target)
	case rack.StepDrain:
		p.free(*step.Drain)
	case rack.StepApplyObject, rack.StepDeleteObject:
		if previous := step.Object.Previous; previous != nil {
			p.putObject(*previous)
		} else {
			p.removeObject(step.Object.Object)
		}
	case rack.StepEditDeployment:
		back := rack.DeploymentChange{Edit: step.Deployment.Restore, Available: step.Deployment.Available}
		if gate := step.Deployment.Gate; gate != nil {
			back.Gate = new(!*gate)
		}
		p.editDeployment(step.Target, back)
	case rack.StepCreateQueue:
		p.do(rack.Step{Kind: rack.StepDeleteQueue})
	case rack.StepDeleteQueue:
		p.do(rack.Step{Kind: rack.StepCreateQueue})
	case rack.StepDeleteGroup, rack.StepUncordon: // which have no undo
	}
}

// applyObject leaves alone a hand edit that the step has not overwritten and will not, so that it shows as drift.
func (p *projection) applyObject(step rack.Step) {
	change := step.Object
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
		p.removeNodes(rack.Drain{Pools: []string{object.Name}})
	}
}

// controllerRuns is for a step that ends only once the controller runs.
func (p *projection) controllerRuns() {
	if controller := p.cluster.Controller; controller != nil && controller.Available == 0 {
		p.cluster.Controller = new(*controller)
		p.cluster.Controller.Available = controller.Replicas
	}
}

func (p *projection) editDeployment(name string, change rack.DeploymentChange) {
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
			container.Env[rack.EnvFeatureGates] = karpenter.WithGate(container.Env[rack.EnvFeatureGates], *gate)
		}
		if edit.Command != nil {
			container.Command = *edit.Command
		}
		if edit.Args != nil {
			container.Args = *edit.Args
		}
	}
	*target = &next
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
