package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// valueRisks are the reasons to confirm a change that follow from its values, without reading the cluster.
func valueRisks(r rack.Rack, after rack.Settings) []rack.Risk {
	return risksOf(r, after, renderOnce(r, after), 0)
}

// risksOf are the reasons to confirm a change of values. The number of nodes that its plan starts
// counts too, since a cluster may run far fewer than the stored values ask for.
func risksOf(r rack.Rack, after rack.Settings, objects renderedObjects, started int) []rack.Risk {
	groupsBefore, groupsAfter := nodegroup.Render(r.Settings), nodegroup.Render(after)
	from, to := groupsBefore.MinimumNodes(), groupsAfter.MinimumNodes()
	found := increaseRisk(r, min(from, to-started), to)
	before := r.Values
	for _, spec := range groupsBefore {
		if name := spec.Key.String(); !groupsAfter.Find(spec.Key).Exists() {
			found = append(found, groupRemoval(name, "the "+name+" node group"))
		}
	}
	found = append(found, additionalArchitectureRisks(groupsBefore, groupsAfter)...)
	if was, is := params.NodeType.Of(before), params.NodeType.Of(after.Values); params.Arch(was) != params.Arch(is) {
		found = append(found, rack.Risk{
			Code: "architecture_change", Resource: groupResource("system"),
			Message: fmt.Sprintf("changes the system nodes' architecture from %s (%s) to %s (%s)", params.Arch(was), was, params.Arch(is), is),
		})
	}
	if !params.KarpenterEnabled.Of(before) {
		return found
	}
	var kept []string
	if params.KarpenterEnabled.Of(after.Values) {
		if !karpenter.Affects(r.Diff(after)) {
			return found
		}
		kept = karpenter.PoolNames(after.Values)
		found = append(found, poolArchitectureRisks(objects)...)
	}
	for _, pool := range karpenter.PoolNames(before) {
		if !slices.Contains(kept, pool) {
			found = append(found, poolRemoval(pool))
		}
	}
	return found
}

// poolArchitectureRisks finds the pools that stop allowing an architecture that their nodes may have.
func poolArchitectureRisks(objects renderedObjects) []rack.Risk {
	was, _ := objects.before() // both were validated, and so render
	is, _ := objects.after()
	var found []rack.Risk
	for _, pool := range is {
		old := find(was, pool.Kind, pool.Name)
		if pool.Kind != rack.KindNodePool || old == nil {
			continue
		}
		from, to := architectures(*old), architectures(pool)
		if len(to) > 0 && slices.ContainsFunc(from, func(arch string) bool { return !slices.Contains(to, arch) }) {
			found = append(found, rack.Risk{
				Code: "architecture_change", Resource: pool.ID(),
				Message: fmt.Sprintf("changes the architecture of NodePool %s from %s to %s", pool.Name, strings.Join(from, ","), strings.Join(to, ",")),
			})
		}
	}
	return found
}

// architectures lists those that a node of the pool may have.
func architectures(pool rack.Object) []string {
	return slices.DeleteFunc([]string{"amd64", "arm64"}, func(arch string) bool { return !pool.Allows("kubernetes.io/arch", arch) })
}

func increaseRisk(r rack.Rack, from, to int) []rack.Risk {
	if to-from <= r.MaxNodeIncrease {
		return nil
	}
	return []rack.Risk{{
		Code: "node_increase", From: from, To: to,
		Message: fmt.Sprintf("raises the rack's minimum from %d to %d nodes: %d more, where max_node_increase is %d", from, to, to-from, r.MaxNodeIncrease),
	}}
}

func groupRemoval(name, what string) rack.Risk {
	return rack.Risk{Code: "removes_group", Resource: groupResource(name), Message: "drains and removes " + what}
}

func poolRemoval(name string) rack.Risk {
	return rack.Risk{Code: "removes_pool", Resource: string(rack.KindNodePool) + "/" + name, Message: "drains and removes NodePool " + name}
}
