package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const kubernetesVersion = "1.34"

// Cluster is an EKS cluster in the sandbox.
type Cluster struct {
	// Kube is the cluster's Kubernetes side, without the front's token check, faults and log.
	Kube *kubesim.Cluster

	sandbox *Sandbox
	backend Backend // Kube, unless real controllers run
	key     clusterKey
	real    bool // Kube drives a real API server, which no saved state can bring back

	kubeBytes atomic.Int64

	mu      sync.Mutex
	state   clusterState
	held    bool
	stopped bool
	timer   *time.Timer
}

// clusterState is the part of a cluster that is saved.
type clusterState struct {
	Access   rack.Access
	Account  string
	Delay    time.Duration // of its Kubernetes controllers
	AuthMode rack.AuthMode
	Groups   map[string]*group
	Updates  map[string]*update
	Updating string             // the id of the cluster's own update in progress
	Requests map[string]request // accepted writes, by token
	Launched int                // instances so far, which numbers their nodes
}

// request is what a token was first used for.
type request struct{ Digest, Update string }

type group struct {
	// NodeGroup's Template has its contents filled in. Its Status is never UPDATING or DEGRADED,
	// which follow from the fields below.
	rack.NodeGroup
	Zone      string // of its first subnet
	Created   time.Time
	Due       time.Time  // the earliest end of its creation or deletion
	Instances []instance // oldest first
	// Terminating are the instances in the lifecycle hook, which no size counts any more.
	Terminating []instance
	// Sizes has the Auto Scaling group's desired size and EKS's minimum. The other service shows these meanwhile.
	StaleDesired, StaleMin *staleSize
	Health                 []rack.Issue
	Updating               string // the id of its update in progress
	Served                 *int
	// Unlaunchable is why EC2 launches nothing from its template. BootsInto is the group that the
	// user data of its custom image names, or noGroup if the image has none to join the cluster with.
	Unlaunchable, BootsInto string `json:",omitempty"`
	// ScalingTags are those of the Auto Scaling group, but for the ones that EKS sets. Like
	// Schedules, they are sorted, and are replaced and never edited.
	ScalingTags []rack.ScalingTag      `json:",omitempty"`
	Schedules   []rack.ScheduledAction `json:",omitempty"`

	builtFrom map[string]string // the contents of its template, if AddCluster made it
}

func (g *group) launchFrom(t *template) {
	g.Template, g.Unlaunchable, g.BootsInto = new(t.summary()), t.launchProblem(), t.bootsInto()
}

// zoneOf is an instance's zone. One that was saved before groups spanned zones is in its group's first.
func (g *group) zoneOf(each instance) string { return cmp.Or(each.Zone, g.Zone) }

// nextZone is the emptiest of the group's zones that offers its instance type, or empty if none does.
func (g *group) nextZone() (emptiest string) {
	count := map[string]int{}
	for _, each := range g.Instances {
		count[g.zoneOf(each)]++
	}
	for _, subnet := range g.Subnets {
		zone := strings.TrimPrefix(subnet, subnetPrefix)
		if offeredIn(typeTable()[g.InstanceType()], zone) && (emptiest == "" || count[zone] < count[emptiest]) {
			emptiest = zone
		}
	}
	return emptiest
}

type instance struct {
	ID, Node, Zone      string
	Kubernetes, Release string
	JoinsAt             time.Time
	Joined              bool
	Cordoned            bool      // by a roll
	DrainUntil          time.Time `json:",omitzero"` // when a roll gives up on its pods
	GoneAt              time.Time `json:",omitzero"` // when its lifecycle hook ends
}

type update struct {
	rack.Update
	Group     string // empty for the cluster's own
	Created   time.Time
	Due       time.Time
	Change    rack.GroupUpdate
	AuthMode  rack.AuthMode
	Before    *rack.NodeGroup // set while the change shows ahead of the update's end
	Failure   *rack.Issue     // decided earlier, and reported at the end
	Resources []string        // the nodes or instances that Failure is about
	Roll      *roll           // of a version update
}

// Name is the cluster's name.
func (c *Cluster) Name() string { return c.key.name }

// Access is how rackd reaches the cluster.
func (c *Cluster) Access() rack.Access { return c.state.Access }

// Subnets are those of the cluster's region, one in each zone.
func (c *Cluster) Subnets() (ids []string) {
	for _, letter := range zoneLetters {
		ids = append(ids, subnetPrefix+c.key.Region+string(letter))
	}
	return ids
}

// NodeRoleARN is the role of the nodes of the cluster's groups.
func (c *Cluster) NodeRoleARN() string { return c.roleARN("-nodes") }

func (c *Cluster) roleARN(suffix string) string {
	return "arn:aws:iam::" + c.key.Account + ":role/" + c.key.name + suffix
}

// AuthMode is the cluster's authentication mode.
func (c *Cluster) AuthMode() rack.AuthMode {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.AuthMode
}

// Groups describes the node groups, sorted by name, with their templates' contents. It is no call:
// it meets no hook and is not counted.
func (c *Cluster) Groups() []rack.NodeGroup {
	c.mu.Lock()
	defer c.mu.Unlock()
	var groups []rack.NodeGroup
	for _, g := range c.sortedGroups() {
		groups = append(groups, c.view(g))
	}
	return groups
}

// Group describes one node group as Groups does.
func (c *Cluster) Group(name string) (rack.NodeGroup, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.state.Groups[name]; g != nil {
		return c.view(g), true
	}
	return rack.NodeGroup{}, false
}

// Nodes names the joined nodes of a group, or of every group if the name is empty.
func (c *Cluster) Nodes(groupName string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var nodes []string
	for _, g := range c.sortedGroups() {
		if groupName == "" || g.Name == groupName {
			nodes = append(nodes, g.nodes()...)
		}
	}
	return nodes
}

// Scale moves a group's desired size as an autoscaler does: at once, whatever update is running.
func (c *Cluster) Scale(groupName string, desired int) error {
	return c.Edit(groupName, rack.GroupUpdate{Desired: &desired})
}

// Edit changes a group behind rackd's back, at once and outside the write log.
func (c *Cluster) Edit(groupName string, change rack.GroupUpdate) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.state.Groups[groupName]
	if g == nil {
		return fmt.Errorf("cluster %s has no node group %q", c.key.name, groupName)
	}
	edited := changed(g.NodeGroup, change)
	if refused := checkSettings(edited); refused != nil {
		return refused
	}
	g.NodeGroup = edited
	if change.Desired != nil {
		g.StaleDesired = nil
	}
	c.relabel(g)
	c.advance()
	c.sandbox.changed()
	return nil
}

// HoldJoins keeps launched instances from becoming nodes until release is called.
func (c *Cluster) HoldJoins() (release func()) {
	c.hold(true)
	return func() { c.hold(false) }
}

func (c *Cluster) hold(held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = held
	c.advance()
}

func (c *Cluster) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.timer != nil {
		c.timer.Stop()
	}
	c.Kube.Close()
}

func (c *Cluster) sortedGroups() []*group {
	var groups []*group
	for _, name := range slices.Sorted(maps.Keys(c.state.Groups)) {
		groups = append(groups, c.state.Groups[name])
	}
	return groups
}

// strikes asks for a fault of the group outside any call.
func (c *Cluster) strikes(g *group, kinds ...FaultKind) *activeFault {
	return c.sandbox.faults.strike(Call{Cluster: c.key.name, Target: g.Name}, kinds...)
}

// view shares the group's maps and slices, which are replaced and never edited.
func (c *Cluster) view(g *group) rack.NodeGroup {
	view := g.NodeGroup
	view.AutoScalingGroups, view.Issues = []string{g.scalingName()}, g.Health
	view.Sizes.Desired = g.StaleDesired.or(g.Sizes.Desired)
	if g.Status != rack.GroupActive {
		return view
	}
	if len(view.Issues) == 0 && c.strikes(g, StaysDegraded) != nil {
		view.Issues = []rack.Issue{launchFailure(VCPUQuota, g)}
	}
	if g.Updating != "" {
		view.Status = rack.GroupUpdating
	} else if len(view.Issues) > 0 {
		view.Status = rack.GroupDegraded
	}
	return view
}

func (g *group) allInstances() []instance { return slices.Concat(g.Instances, g.Terminating) }

func (g *group) nodes() []string {
	var nodes []string
	for _, each := range g.allInstances() {
		if each.Joined {
			nodes = append(nodes, each.Node)
		}
	}
	return nodes
}

// changed is the group with the change made.
func changed(g rack.NodeGroup, change rack.GroupUpdate) rack.NodeGroup {
	for size, to := range map[*int]*int{&g.Sizes.Min: change.Min, &g.Sizes.Desired: change.Desired, &g.Sizes.Max: change.Max} {
		if to != nil {
			*size = *to
		}
	}
	labels := map[string]string{}
	maps.Copy(labels, g.Labels)
	maps.Copy(labels, change.SetLabels)
	for _, key := range change.RemoveLabels {
		delete(labels, key)
	}
	g.Labels = labels
	replaced := slices.Concat(change.SetTaints, change.RemoveTaints)
	g.Taints = append(slices.DeleteFunc(slices.Clone(g.Taints), func(taint k8s.Taint) bool {
		return slices.ContainsFunc(replaced, func(other k8s.Taint) bool { return other.Key == taint.Key && other.Effect == taint.Effect })
	}), change.SetTaints...)
	if pace := change.Pace; pace != nil {
		// AWS does not say what an omitted strategy does. The worst reading is that it is reset.
		g.MaxUnavailable, g.MaxUnavailablePercent, g.UpdateStrategy = pace.Nodes, pace.Percent, change.UpdateStrategy
	}
	return g
}
