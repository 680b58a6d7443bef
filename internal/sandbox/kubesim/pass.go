package kubesim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// controllerManager is the field manager of the simulated controllers' writes.
const controllerManager = "controller"

// pass is one turn at the API server, under the cluster's lock. Its first error sticks, and turns
// the calls after it into no-ops, so that a controller reads as its happy path.
type pass struct {
	*Cluster
	err    error
	lists  map[*resource][]object
	wrote  bool
	now    time.Time
	atOnce bool                 // reactions that begin in this pass take no time
	waits  map[string]time.Time // the reactions that are still waiting
}

func (c *Cluster) newPass() *pass {
	return &pass{Cluster: c, lists: map[*resource][]object{}}
}

func (p *pass) attempt(write func(*pass)) {
	if p.closed {
		p.fail(errClosed)
		return
	}
	write(p)
}

func (p *pass) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// due reports whether the delay has passed since this reaction to o was first asked about.
func (p *pass) due(reaction string, o object) bool {
	id := fmt.Sprint(reaction, "/", o.GetUID(), "/", o.GetGeneration())
	at, begun := p.Cluster.waits[id]
	if !begun && !p.atOnce {
		at = p.now.Add(p.delay)
	}
	if !at.After(p.now) {
		return true
	}
	if p.waits == nil {
		p.waits = map[string]time.Time{}
	}
	p.waits[id] = at
	return false
}

func (p *pass) list(r *resource) []object {
	list, cached := p.lists[r]
	if !cached && p.err == nil {
		list, p.err = p.api.list(r)
		p.lists[r] = list
	}
	return list
}

// all lists a resource. The objects are shared: clone one to change it.
func all[T object](p *pass, r *resource) []T {
	list := p.list(r)
	typed := make([]T, len(list))
	for i, o := range list {
		typed[i] = o.(T)
	}
	return typed
}

func find[T object](p *pass, r *resource, namespace, name string) (found T, ok bool) {
	list := p.list(r)
	i, ok := slices.BinarySearchFunc(list, keyOf(namespace, name), func(o object, want string) int { return strings.Compare(key(o), want) })
	if ok {
		found = list[i].(T)
	}
	return found, ok
}

// need is find, for an object whose absence is an error.
func need[T object](p *pass, r *resource, namespace, name string) (T, bool) {
	found, ok := find[T](p, r, namespace, name)
	if !ok {
		p.fail(apierrors.NewNotFound(r.groupResource(), name))
	}
	return found, ok
}

func (p *pass) write(r *resource, o object, call func() error) {
	if p.err != nil {
		return
	}
	p.wrote = true
	delete(p.lists, r)
	if err := call(); err != nil {
		p.err = fmt.Errorf("writing %s %s: %w", r.kind, o.GetName(), err)
	}
}

func (p *pass) create(r *resource, o object) {
	p.write(r, o, func() error { return p.api.create(r, o) })
}

func (p *pass) update(r *resource, o object, manager string) {
	p.write(r, o, func() error { return p.api.update(r, o, manager) })
}

func (p *pass) updateStatus(r *resource, o object) {
	p.write(r, o, func() error { return p.api.updateStatus(r, o) })
}

func (p *pass) apply(r *resource, o object, manager string) {
	p.write(r, o, func() error { return p.api.apply(r, o, manager) })
}

func (p *pass) remove(r *resource, o object) {
	p.write(r, o, func() error { return p.api.remove(r, o, true) })
}

// removeNamed leaves a missing object be.
func (p *pass) removeNamed(r *resource, namespace, name string) {
	if o, ok := find[object](p, r, namespace, name); ok {
		p.remove(r, o)
	}
}

// put creates an object, or replaces the one of that name.
func (p *pass) put(r *resource, o object) {
	live, exists := find[object](p, r, o.GetNamespace(), o.GetName())
	if !exists {
		p.create(r, o)
		return
	}
	o.SetResourceVersion(live.GetResourceVersion())
	p.update(r, o, handEditor)
}
