package sandbox

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

const (
	// retryEvery is how often a launch or a join that failed is tried again.
	retryEvery         = time.Second
	defaultJoinTimeout = 15 * time.Minute
)

var joinFailure = rack.Issue{Code: "NodeCreationFailure", Message: "Instances failed to join the kubernetes cluster"}

func launchFailure(kind FaultKind, g *group) rack.Issue {
	reason := "VcpuLimitExceeded - You have requested more vCPU capacity than your current vCPU limit allows " +
		"for the instance bucket that the specified instance type belongs to."
	if kind == NoCapacity {
		reason = fmt.Sprintf("InsufficientInstanceCapacity - We currently do not have sufficient %s capacity "+
			"in the Availability Zone you requested (%s).", g.InstanceType(), g.Zone)
	}
	return launchIssue(g, reason)
}

func launchIssue(g *group, reason string) rack.Issue {
	market := "On-Demand"
	if g.CapacityType == rack.Spot {
		market = "Spot"
	}
	return rack.Issue{Code: "AsgInstanceLaunchFailures", Message: "Could not launch " + market + " Instances. " + reason + " Launching EC2 instance failed."}
}

// pass is one review of what a cluster has in flight.
type pass struct {
	*Cluster
	now, next time.Time
}

// due reports whether the time has come, and otherwise arranges another pass by then.
func (p *pass) due(at time.Time) bool {
	if !at.After(p.now) {
		return true
	}
	if p.next.IsZero() || at.Before(p.next) {
		p.next = at
	}
	return false
}

func (p *pass) retry() { p.due(p.now.Add(retryEvery)) }

func (c *Cluster) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.sandbox.changed()
}

// advance does whatever is due, and sets the timer for the rest. It needs c.mu.
func (c *Cluster) advance() {
	if c.stopped {
		return
	}
	p := &pass{Cluster: c, now: time.Now()}
	if u := c.state.Updates[c.state.Updating]; u != nil && p.due(u.Due) {
		c.state.Updating = ""
		if u.end() {
			c.state.AuthMode = u.AuthMode
		}
	}
	for _, g := range c.sortedGroups() {
		p.advanceGroup(g)
	}
	switch {
	case p.next.IsZero():
	case c.timer == nil:
		c.timer = time.AfterFunc(time.Until(p.next), c.tick)
	default:
		c.timer.Reset(time.Until(p.next))
	}
}

func (u *update) end() (succeeded bool) {
	u.Status, u.Before = rack.UpdateSuccessful, nil
	if u.Failure != nil {
		u.Status, u.Errors = rack.UpdateFailed, []rack.Issue{*u.Failure}
	}
	return u.Failure == nil
}

func (p *pass) advanceGroup(g *group) {
	p.advanceScaling(g)
	switch g.Status {
	case rack.GroupDeleting:
		if p.due(g.Due) && p.shrink(g, 0) && len(g.Terminating) == 0 {
			delete(p.state.Groups, g.Name)
		}
		return
	case rack.GroupCreateFailed:
		return
	default:
	}
	u := p.state.Updates[g.Updating]
	if u != nil && u.Roll == nil {
		if p.due(u.Due) {
			p.endUpdate(g, u)
		} else if u.Failure != nil {
			p.join(g) // the sizes will go back, so nothing is launched for them
			return
		}
	}
	if g.Status == rack.GroupCreating && len(g.Health) > 0 {
		if p.due(g.Due) {
			g.Status = rack.GroupCreateFailed
		}
		return
	}
	p.shrink(g, g.Sizes.Desired)
	p.launch(g)
	p.join(g)
	if u != nil && u.Roll != nil {
		p.advanceRoll(g, u)
		p.advanceScaling(g)
	}
	if g.Status == rack.GroupCreating && len(g.nodes()) == g.Sizes.Desired && p.due(g.Due) {
		g.Status = rack.GroupActive
	}
}

func (p *pass) endUpdate(g *group, u *update) {
	before := u.Before
	g.Updating = ""
	switch succeeded := u.end(); {
	case !succeeded && before != nil:
		g.NodeGroup = *before
	case succeeded && before == nil:
		g.NodeGroup = updated(g.NodeGroup, u.Change)
	}
	if change := u.Change; len(change.SetLabels)+len(change.RemoveLabels)+len(change.SetTaints)+len(change.RemoveTaints) > 0 {
		p.relabel(g)
	}
}

// shrink terminates the newest instances without a drain, as EKS does.
func (p *pass) shrink(g *group, size int) (done bool) {
	for len(g.Instances) > size {
		last := len(g.Instances) - 1
		if !p.removeNode(g.Instances[last]) {
			return false
		}
		g.Instances = g.Instances[:last]
	}
	return true
}

func (p *pass) removeNode(each instance) (done bool) {
	if each.Joined && !p.reached(p.backend.RemoveNode(each.Node)) {
		p.retry()
		return false
	}
	return true
}

func (p *pass) launch(g *group) {
	g.Health = nil
	if len(g.Instances) >= g.Sizes.Desired {
		return
	}
	if g.nextZone() == "" {
		g.Health = []rack.Issue{launchIssue(g, fmt.Sprintf("Unsupported - Your requested instance type (%s) is not supported "+
			"in your requested Availability Zone (%s).", g.InstanceType(), g.Zone))}
	} else if g.Unlaunchable != "" {
		g.Health = []rack.Issue{launchIssue(g, g.Unlaunchable)}
	} else if fault := p.strikes(g, VCPUQuota, NoCapacity); fault != nil {
		g.Health = []rack.Issue{launchFailure(fault.Kind, g)}
	}
	if g.Health != nil {
		p.retry()
		if g.Status == rack.GroupCreating && p.due(g.Due) {
			g.Status = rack.GroupCreateFailed
		}
		return
	}
	for len(g.Instances) < g.Sizes.Desired {
		p.addInstance(g, p.now.Add(p.sandbox.Timing().Join))
	}
}

func (c *Cluster) addInstance(g *group, joinsAt time.Time) {
	c.state.Launched++
	n := c.state.Launched
	name := fmt.Sprintf("ip-10-1-%d-%d.%s.compute.internal", n/256, n%256, c.key.Region)
	g.Instances = append(g.Instances, instance{Node: name, Zone: g.nextZone(), JoinsAt: joinsAt})
	c.identifyInstance(g, &g.Instances[len(g.Instances)-1])
}

// identifyInstance gives an instance its id, and the image that its group launches now.
func (c *Cluster) identifyInstance(g *group, each *instance) {
	each.ID, each.Kubernetes, each.Release = c.instancePrefix()+digest(each.Node)[:8], g.KubernetesVersion, releaseOf(g.NodeGroup)
	if u := c.state.Updates[g.Updating]; u != nil && u.Roll != nil && u.Failure == nil {
		each.Kubernetes, each.Release = u.Roll.To.Kubernetes, u.Roll.To.Release
	}
}

func (p *pass) join(g *group) {
	for i, each := range g.Instances {
		if each.Joined || p.held || !p.due(each.JoinsAt) {
			continue
		}
		if cmp.Or(g.BootsInto, g.Name) != g.Name || p.strikes(g, NeverJoin) != nil {
			p.retry()
			timeout := cmp.Or(p.sandbox.Timing().JoinTimeout, defaultJoinTimeout)
			if g.Status == rack.GroupCreating && p.due(g.Created.Add(timeout)) {
				g.Status, g.Health = rack.GroupCreateFailed, []rack.Issue{joinFailure}
			}
			return
		}
		if g.Instances[i].Joined = p.reached(p.backend.PutNode(p.node(g, each))); !g.Instances[i].Joined {
			p.retry()
		}
	}
}

// relabel brings the group's labels and taints to its nodes.
func (c *Cluster) relabel(g *group) {
	for _, each := range g.allInstances() {
		if each.Joined {
			c.reached(c.backend.PutNode(c.node(g, each)))
		}
	}
}

// reached reports whether a change of a node went through. A real API server can refuse one.
func (c *Cluster) reached(err error) bool {
	if err != nil {
		slog.Warn("the sandbox could not change a node", "cluster", c.key.name, "error", err)
	}
	return err == nil
}

func (c *Cluster) node(g *group, each instance) k8s.Node {
	labels := map[string]string{
		k8s.LabelNodeGroup:                 g.Name,
		k8s.LabelNodeImage:                 each.image(g.AMIType),
		"eks.amazonaws.com/capacityType":   string(g.CapacityType),
		"kubernetes.io/arch":               typeTable()[g.InstanceType()].Arch,
		"kubernetes.io/hostname":           each.Node,
		"kubernetes.io/os":                 "linux",
		"node.kubernetes.io/instance-type": g.InstanceType(),
		"topology.kubernetes.io/region":    c.key.Region,
		"topology.kubernetes.io/zone":      g.zoneOf(each),
	}
	if g.Template != nil {
		labels["eks.amazonaws.com/sourceLaunchTemplateId"] = g.Template.ID
		labels["eks.amazonaws.com/sourceLaunchTemplateVersion"] = g.Template.Version
	}
	maps.Copy(labels, g.Labels)
	return k8s.Node{Name: each.Node, InstanceID: each.ID, KubeletVersion: each.kubeletVersion(), Labels: labels, Taints: g.Taints, Ready: true}
}
