package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

var groupBusy = inUse("Nodegroup cannot be updated as it is currently not in Active State")

func onGroup(op func(*Cluster, *eksCall, *group) (reply, *refusal)) eksOp {
	return func(c *Cluster, call *eksCall) (reply, *refusal) {
		if g := c.state.Groups[call.Target]; g != nil {
			return op(c, call, g)
		}
		return nil, notFound("No node group found for name: %s.", call.Target)
	}
}

func (c *Cluster) describeGroup(_ *eksCall, g *group) (reply, *refusal) {
	g.Served = new(g.StaleDesired.or(g.Sizes.Desired))
	return c.groupReply(g), nil
}

func (c *Cluster) updateGroup(call *eksCall, g *group) (reply, *refusal) {
	strikes := func(kind FaultKind) bool { return c.sandbox.faults.strike(call.Call, kind) != nil }
	if g.Sizes.Desired < g.Sizes.Max && strikes(Autoscale) {
		g.Sizes.Desired++
	}
	call.Before, call.After, call.Served = new(g.Sizes), new(g.Sizes), g.Served
	call.Running = new(len(g.Instances))
	if answer, refused := c.admitUpdate(call, g); answer != nil || refused != nil {
		return answer, refused
	}
	// EKS judges by the desired size that it shows, however stale.
	if refused := cmp.Or(call.change.check(), checkSettings(changed(c.view(g), *call.Update))); refused != nil {
		return nil, refused
	}

	u, after := c.startUpdate(call), updated(g.NodeGroup, *call.Update)
	if call.Update.Desired != nil {
		g.StaleDesired = nil
	}
	if after.Sizes.Min != g.Sizes.Min {
		g.StaleMin = &staleSize{g.StaleMin.or(g.Sizes.Min), u.Due.Add(c.sandbox.Timing().Lag)}
	}
	u.Change, g.Updating, call.After = *call.Update, u.ID, &after.Sizes
	if u.Failure == nil && after.Sizes.Desired > g.Sizes.Desired && strikes(VCPUQuotaReverted) {
		u.Failure = &rack.Issue{Code: joinFailure.Code, Message: launchFailure(VCPUQuota, g).Message}
	}
	if !c.sandbox.Timing().LateSizes {
		u.Before, g.NodeGroup = new(g.NodeGroup), after
	}
	return u.reply(), nil
}

// updated is the group after an update, with its desired size within the new limits, where Auto Scaling keeps it.
func updated(g rack.NodeGroup, change rack.GroupUpdate) rack.NodeGroup {
	g = changed(g, change)
	g.Sizes.Desired = min(max(g.Sizes.Desired, g.Sizes.Min), g.Sizes.Max)
	return g
}

func (c *Cluster) deleteGroup(call *eksCall, g *group) (reply, *refusal) {
	call.Before, call.Served = new(g.Sizes), g.Served
	for _, node := range g.nodes() {
		call.Pods = append(call.Pods, c.Kube.EvictablePods(node)...)
	}
	switch {
	case g.Status == rack.GroupDeleting:
		call.replayed = true
	case g.Updating != "" || c.sandbox.faults.strike(call.Call, Busy) != nil:
		return nil, inUse("Nodegroup cannot be deleted as it is currently being updated")
	default:
		g.Status, g.Due = rack.GroupDeleting, time.Now().Add(c.sandbox.Timing().Update)
	}
	return c.groupReply(g), nil
}

func (c *Cluster) createGroup(call *eksCall) (reply, *refusal) {
	strikes := func(kind FaultKind) bool { return c.sandbox.faults.strike(call.Call, kind) != nil }
	if _, refused := c.replay(call); refused != nil {
		return nil, refused
	}
	existing := c.state.Groups[call.Target]
	switch {
	case call.replayed && existing == nil:
		return nil, notFound("No node group found for name: %s.", call.Target)
	case call.replayed:
		return c.groupReply(existing), nil
	case existing != nil:
		return nil, inUse("NodeGroup already exists with name %s and cluster name %s", call.Target, c.key.name)
	}
	g, refused := c.newGroup(call.creation)
	if refused != nil {
		return nil, refused
	}
	if quota := c.groupQuota(); len(c.state.Groups) >= quota || strikes(GroupQuota) {
		return nil, refuse(http.StatusBadRequest, "ResourceLimitExceededException",
			"Cannot create more node groups: cluster %s is at its limit of %d", c.key.name, quota)
	}
	if strikes(CreateFails) {
		g.Health = []rack.Issue{joinFailure}
	} else if g.Sizes.Desired > 0 && strikes(VCPUQuotaReverted) {
		g.Health = []rack.Issue{launchFailure(VCPUQuota, g)}
	}
	c.state.Groups[g.Name] = g
	c.accept(call, "")
	call.After = new(g.Sizes)
	return c.groupReply(g), nil
}

// newGroup checks a request for a group, and fills in what EKS does.
func (c *Cluster) newGroup(request wireGroup) (*group, *refusal) {
	now := time.Now()
	g := &group{NodeGroup: request.group(), Created: now, Due: now.Add(c.sandbox.Timing().Update)}
	if request.Scaling == (wireScaling{}) {
		g.Sizes = rack.Sizes{Min: 1, Desired: 2, Max: 2}
	}
	if refused := cmp.Or(request.check(), c.fillTemplate(g)); refused != nil {
		return nil, refused
	}
	for _, subnet := range g.Subnets {
		if !slices.Contains(c.Subnets(), subnet) {
			return nil, invalidParameter("The subnet ID '%s' does not exist", subnet)
		}
		g.Zone = cmp.Or(g.Zone, strings.TrimPrefix(subnet, subnetPrefix))
	}
	if !strings.Contains(g.Role, ":iam::"+c.key.Account+":role/") {
		return nil, refuse(http.StatusForbidden, "AccessDeniedException", "Cross-account pass role is not allowed.")
	}

	g.Status, g.KubernetesVersion = rack.GroupCreating, kubernetesVersion
	g.CapacityType = cmp.Or(g.CapacityType, rack.OnDemand)
	if g.InstanceType() == "" {
		g.InstanceTypes = []string{"t3.medium"}
	}
	if g.Template == nil {
		g.Disk = g.DiskSize()
	} else if g.Template.ImageID != "" {
		g.AMIType = "CUSTOM"
	}
	g.AMIType = cmp.Or(g.AMIType, "AL2023_x86_64_STANDARD")
	if g.MaxUnavailablePercent == 0 {
		g.MaxUnavailable = max(g.MaxUnavailable, 1)
	}
	return g, cmp.Or(checkSettings(g.NodeGroup), checkInstanceTypes(g.NodeGroup), g.chooseRelease())
}

func (c *Cluster) fillTemplate(g *group) *refusal {
	ref := g.Template
	if ref == nil {
		return nil
	}
	if (ref.ID == "") == (ref.Name == "") {
		return invalidParameter("Either provide launch template ID or launch template name in the request.")
	}
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	found := c.sandbox.region(c.key.place).template(ref.ID + ref.Name)
	if found == nil || !isFirstVersion(ref.Version) {
		return invalidParameter("Launch template could not be found: %s", ref.ID+ref.Name)
	}
	g.launchFrom(found)
	return checkBesideTemplate(g.NodeGroup)
}
