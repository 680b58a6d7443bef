package karpenter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func TestARackWhoseTagsSetNameAndRackAdoptsAndKeepsThem(t *testing.T) {
	t.Parallel()
	pools := typed{params.ExtraPools.Name: `[{"name":"batch"}]`}
	live := convoxObjects(t, version(25, 7), withBuilds, pools, typed{"tags": "Name=shop,Rack=east,team=web"})

	groups := merged(withBuilds, typed{"tags": "team=web"}) // on node groups, Convox's own two win
	values, findings := Adopt(cluster, current(groups), live)
	require.Empty(t, findings)
	require.Equal(t, rack.Values(merged(groups, pools)), values)
	s := current(values)
	require.Empty(t, differences(t, s, s, live))
	require.Equal(t, []string{"spec.tags.team"}, differences(t, s.With(rack.Change{Param: "tags"}), s, live)["EC2NodeClass/build"])
}
