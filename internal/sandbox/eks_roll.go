package sandbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

const (
	defaultDrainTimeout = 15 * time.Minute
	// evictEvery is how often a roll tries the evictions of the nodes that it drains.
	evictEvery = 100 * time.Millisecond
)

// roll is the state of a version update.
type roll struct {
	To rack.GroupVersion
	// Surge is what the roll has added to the maximum size, and Extra what is left of that in the desired size.
	Surge, Extra int
	// Progressed is when the roll began, or last terminated a node.
	Progressed time.Time
}

func (r *roll) isOld(each instance) bool {
	return each.Kubernetes != r.To.Kubernetes || each.Release != r.To.Release
}

func (c *Cluster) updateVersion(call *eksCall, g *group) (reply, *refusal) {
	call.Before, call.After = new(g.Sizes), new(g.Sizes)
	if answer, refused := c.admitUpdate(call, g); answer != nil || refused != nil {
		return answer, refused
	}
	to, refused := chooseVersion(g.NodeGroup, *call.Version)
	if refused != nil {
		return nil, refused
	}
	u := c.startUpdate(call)
	u.Roll, g.Updating = &roll{To: to, Progressed: u.Created}, u.ID
	if u.Failure == nil && g.UpdateStrategy != "MINIMAL" && slices.ContainsFunc(g.Instances, u.Roll.isOld) {
		surge := max(g.maxUnavailable(), 2*len(g.Subnets))
		u.Roll.Surge, u.Roll.Extra = surge, surge
		g.Sizes.Max, g.Sizes.Desired, g.StaleDesired = g.Sizes.Max+surge, g.Sizes.Desired+surge, nil
	}
	return u.reply(), nil
}

func (g *group) maxUnavailable() int {
	return max(1, g.MaxUnavailable, g.MaxUnavailablePercent*g.Sizes.Desired/100)
}

// advanceRoll follows EKS's phases: wait for the surge, replace the old nodes, and take the surge
// away again. A failure skips to the last of these.
func (p *pass) advanceRoll(g *group, u *update) {
	if u.Failure == nil && slices.ContainsFunc(g.Instances, u.Roll.isOld) {
		p.replaceNodes(g, u)
		return
	}
	for i, each := range g.Instances {
		if each.Cordoned && each.DrainUntil.IsZero() && p.reached(p.Kube.CloseNode(each.Node, false)) {
			g.Instances[i].Cordoned = false
		}
	}
	if !p.removeSurge(g, u.Roll) || u.Failure == nil && !p.awaitNodes(g, u) || !p.due(u.Due) {
		return
	}
	g.Sizes.Max, g.Updating = max(g.Sizes.Max-u.Roll.Surge, g.Sizes.Desired, 1), ""
	if u.end() {
		g.KubernetesVersion, g.ReleaseVersion = u.Roll.To.Kubernetes, u.Roll.To.Release
	}
}

// awaitNodes reports whether every launch has become a node, and fails the roll once one will not.
func (p *pass) awaitNodes(g *group, u *update) bool {
	waiting := slices.DeleteFunc(slices.Clone(g.Instances), func(each instance) bool { return each.Joined })
	timeout := cmp.Or(p.sandbox.Timing().JoinTimeout, defaultJoinTimeout)
	switch {
	case len(waiting) == 0 && len(g.Instances) >= g.Sizes.Desired:
		return true
	case len(g.Health) > 0 && p.due(u.Due):
		p.failRoll(g, u, rack.Issue{Code: joinFailure.Code, Message: g.Health[0].Message})
	case len(waiting) > 0 && p.due(u.Roll.Progressed.Add(timeout)):
		p.failRoll(g, u, joinFailure, waiting[0].ID)
	}
	return false
}

func (p *pass) failRoll(g *group, u *update, failure rack.Issue, resources ...string) {
	u.Failure, u.Resources = &failure, resources
	for i := range g.Instances {
		g.Instances[i].DrainUntil = time.Time{}
	}
	p.again()
}

// again arranges a pass soon, for what no timer announces.
func (p *pass) again() { p.due(p.now.Add(evictEvery)) }

func (p *pass) replaceNodes(g *group, u *update) {
	r := u.Roll
	if !p.awaitNodes(g, u) {
		return
	}
	p.again()
	var old []string
	for i, each := range g.Instances {
		if r.isOld(each) {
			old = append(old, each.ID)
			// Without a surge, the other old nodes must take the pods.
			if (r.Surge > 0 || len(old) <= g.maxUnavailable()) && !p.cordon(&g.Instances[i]) {
				return
			}
		}
	}
	left := len(old)
	for _, id := range old[:min(left, g.maxUnavailable())] {
		each := &g.Instances[slices.IndexFunc(g.Instances, hasID(id))]
		drained, timedOut := p.drain(each)
		switch {
		case drained || r.To.Force:
			if left <= r.Extra && g.Sizes.Desired > g.Sizes.Min { // the surge has this one's replacement
				r.Extra--
				g.Sizes.Desired--
			}
			left--
			r.Progressed = p.now
			p.terminate(g, id)
		case timedOut:
			message := "Reached max retries while trying to evict pods from nodes in node group " + g.Name
			p.failRoll(g, u, rack.Issue{Code: "PodEvictionFailure", Message: message}, each.Node)
			return
		}
	}
}

// removeSurge drains and terminates the newest nodes. Like any scale-in, it gives up on their pods in the end.
func (p *pass) removeSurge(g *group, r *roll) (done bool) {
	for ; r.Extra > 0 && g.Sizes.Desired > g.Sizes.Min; r.Extra-- {
		p.again()
		if len(g.Instances) >= g.Sizes.Desired {
			newest := &g.Instances[len(g.Instances)-1]
			if newest.Joined {
				if !p.cordon(newest) {
					return false
				}
				if drained, timedOut := p.drain(newest); !drained && !timedOut {
					return false
				}
			}
			p.terminate(g, newest.ID)
		}
		g.Sizes.Desired--
	}
	return true
}

func (p *pass) cordon(each *instance) (done bool) {
	each.Cordoned = each.Cordoned || p.reached(p.Kube.CloseNode(each.Node, true))
	return each.Cordoned
}

// drain tries once to evict each of the node's pods.
func (p *pass) drain(each *instance) (drained, timedOut bool) {
	begun := !each.DrainUntil.IsZero()
	if !begun {
		each.DrainUntil = p.now.Add(cmp.Or(p.sandbox.Timing().DrainTimeout, defaultDrainTimeout))
	}
	left, stuck, err := p.Kube.EvictPods(each.Node)
	if !p.reached(err) {
		return false, false
	}
	return left == 0, begun && stuck > 0 && p.due(each.DrainUntil)
}
