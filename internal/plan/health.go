package plan

import (
	"fmt"

	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// HealthScope is what Ailments has to see.
func HealthScope(r rack.Rack) rack.Scope {
	return rack.Scope{Groups: true, Karpenter: params.KarpenterEnabled.Of(r.Values)}
}

// Ailments lists what is wrong with the groups that rackd manages, and with Karpenter's pools.
func Ailments(r rack.Rack, cluster rack.Cluster) (found []string) {
	for _, group := range Groups(r, cluster) {
		switch {
		case group.Kind == rack.RoleOther:
		case group.Ready < group.Sizes.Min:
			found = append(found, fmt.Sprintf("node group %s has %d of its minimum of %d nodes Ready", group.Name, group.Ready, group.Sizes.Min))
		case group.Status == rack.GroupDegraded:
			found = append(found, fmt.Sprintf("node group %s is degraded", group.Name))
		}
	}
	if !params.KarpenterEnabled.Of(r.Values) {
		return found
	}
	for _, pool := range foresight.PoolUsage(cluster) {
		if !pool.Ready {
			found = append(found, fmt.Sprintf("pool %s is not Ready", pool.Name))
		}
	}
	return found
}
