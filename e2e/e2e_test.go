// Package e2e tests rackd as its users meet it: through HTTP, on real Postgres and River, with the
// real AWS SDK and client-go in front of the sandbox.
package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const (
	perZoneParam = "karpenter_system_node_min_count_per_az"
	updateGroup  = "UpdateNodegroupConfig"
)

// karpenterRack has three system groups of one node each.
var karpenterRack = sandbox.Spec{Karpenter: true}

func perZone(count int) string { return fmt.Sprintf("%s=%d", perZoneParam, count) }

// inEachZone is what Sizes gives when three groups are alike.
func inEachZone(minimum, desired, maximum int) []rack.Sizes {
	return slices.Repeat([]rack.Sizes{{Min: minimum, Desired: desired, Max: maximum}}, 3)
}

// raiseNotices are the NOTICEs for raising those groups.
func raiseNotices(to int, groups ...rack.NodeGroup) []string {
	var notices []string
	for _, group := range groups {
		notices = append(notices, fmt.Sprintf("raising node group %s desired size to %d before apply", group.Name, to))
	}
	return notices
}

func readyNodes(r *racktest.Rack) (ready int) {
	for _, group := range r.NodeGroups() {
		ready += group.Ready
	}
	return ready
}

// raiseAndHold starts a raise of three groups, and returns once the cloud has taken it.
// The nodes do not join until release is called.
func raiseAndHold(t *testing.T, r *racktest.Rack, to int) (apply client.Apply, release func()) {
	t.Helper()
	release = r.HoldJoins()
	apply = r.Set(perZone(to))
	racktest.Until(t, "every group to be raised", func() bool { return slices.Equal(r.Sizes(), inEachZone(to, to, 100)) })
	return apply, release
}

func effectiveUpdates(r *racktest.Rack) []sandbox.Write {
	return slices.DeleteFunc(r.Writes(updateGroup), func(write sandbox.Write) bool { return !write.Effective })
}

// requireUntouched holds if nothing was stored, queued or written since the rack was registered.
func requireUntouched(t *testing.T, r *racktest.Rack) {
	t.Helper()
	require.Equal(t, r.Registered.Revision, r.Info().Revision)
	require.NotContains(t, r.Params(), perZoneParam)
	require.Empty(t, r.Applies())
	require.Empty(t, r.Writes())
}
