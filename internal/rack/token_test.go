package rack_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestPatternsCoverOnlyNarrowerOnes(t *testing.T) {
	t.Parallel()
	own := rack.Patterns{"staging-*", "prod"}
	for _, within := range []rack.Patterns{own, {"prod"}, {"staging-eu-*", "staging-*-1"}} {
		require.True(t, own.Cover(within), within)
	}
	for _, wider := range []rack.Patterns{nil, {"*"}, {"**"}, {"prod*"}, {"staging*"}, {"*-1"}, {"prod", "dev"}} {
		require.False(t, own.Cover(wider), wider)
	}
}

func TestAnUnknownRoleIncludesNothing(t *testing.T) {
	t.Parallel()
	require.True(t, rack.Admin.Includes(rack.Operator))
	require.False(t, rack.Viewer.Includes(rack.Operator))
	require.False(t, rack.Role("").Includes(rack.Viewer))
	require.False(t, rack.Role("").Includes(""))
}
