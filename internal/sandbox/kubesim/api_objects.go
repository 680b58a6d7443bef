package kubesim

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// The field managers of writes that are not rackd's.
const (
	terraform  = "Terraform"
	handEditor = "kubectl-edit"
)

func resourceOf(kind rack.Kind) *resource {
	switch kind {
	case rack.KindNodeClass:
		return classes
	case rack.KindNodeOverlay:
		return overlays
	default:
		return pools
	}
}

// PutObject applies a Karpenter object as Convox's Terraform would: without rackd's label.
func (c *Cluster) PutObject(object rack.Object) error {
	return c.arrange(func(p *pass) { p.putObject(object) })
}

func (p *pass) putObject(object rack.Object) {
	if object.Ours() {
		object.Labels = maps.Clone(object.Labels)
		delete(object.Labels, k8s.LabelManagedBy)
	}
	o := &unstructured.Unstructured{}
	p.fail(recode(object.Manifest(), o))
	p.apply(resourceOf(object.Kind), o, terraform)
}

// EditObject changes a Karpenter object's spec or labels as `kubectl edit` would.
func (c *Cluster) EditObject(kind rack.Kind, name string, edit func(*rack.Object)) error {
	return c.arrange(func(p *pass) {
		live, ok := need[*unstructured.Unstructured](p, resourceOf(kind), "", name)
		if !ok {
			return
		}
		object := p.readObject(live)
		if object.Labels == nil {
			object.Labels = map[string]string{}
		}
		edit(&object)
		var spec map[string]any
		p.fail(recode(object.Spec, &spec))
		next := clone(live)
		next.Object["spec"] = spec
		next.SetLabels(object.Labels)
		p.update(resourceOf(kind), next, handEditor)
	})
}

// RemoveObject starts the deletion of a Karpenter object, if it exists.
func (c *Cluster) RemoveObject(kind rack.Kind, name string) error {
	return c.change(func(p *pass) { p.removeNamed(resourceOf(kind), "", name) })
}

// RemoveCRD uninstalls a kind, with its objects.
func (c *Cluster) RemoveCRD(kind rack.Kind) error {
	r := resourceOf(kind)
	return c.change(func(p *pass) {
		for _, o := range p.list(r) {
			p.setFinalizers(r, o)
		}
		p.write(r, r.empty(), func() error { return p.api.removeCRD(r) })
	})
}

// Verdict is what Karpenter makes of an object. The zero Verdict finds nothing wrong.
type Verdict struct {
	// Condition turns False, and Ready with it. It is one that Ready depends on for the kind.
	Condition, Reason, Message string
	// Withhold leaves the status as it is, as a controller that is stuck would.
	Withhold bool
	// Undecided leaves Condition as it is, as an error that the controller only logs does. Ready
	// turns Unknown once the object is new or edited.
	Undecided bool
}

// Verdicts that Karpenter gives.
var (
	NoAMIs       = Verdict{Condition: conditionImages, Reason: "AMINotFound", Message: "AMISelector did not match any AMIs"}
	UnknownAlias = Verdict{Condition: conditionImages, Undecided: true}
	NoSubnets    = Verdict{Condition: conditionSubnets, Reason: "SubnetsNotFound", Message: "SubnetSelector did not match any Subnets"}
	Conflict     = Verdict{Condition: conditionValid, Reason: "Conflict", Message: "conflict with another overlay"}
)

// Judge gives Karpenter's verdict on a live object. It must not call the Cluster.
type Judge func(rack.Object) Verdict

// AddJudge has the judge look at every Karpenter object, now and after each change, until remove is called.
func (c *Cluster) AddJudge(judge Judge) (remove func()) {
	c.configure(func() { c.judges = append(c.judges, &judge) })
	return func() {
		c.configure(func() { c.judges = slices.DeleteFunc(c.judges, func(j *Judge) bool { return j == &judge }) })
	}
}

// SetVerdict fixes the verdict on one object, which need not exist yet, until remove is called.
func (c *Cluster) SetVerdict(kind rack.Kind, name string, verdict Verdict) (remove func()) {
	return c.AddJudge(func(o rack.Object) Verdict {
		if o.Kind == kind && o.Name == name {
			return verdict
		}
		return Verdict{}
	})
}
