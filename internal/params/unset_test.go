package params

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestEveryParameterCanBeUnsetExceptFixedAndOneWayOnes(t *testing.T) {
	for _, info := range Catalogue() {
		for _, stored := range []rack.Values{{}, {info.Name: info.Example}} {
			values, problems := Change(current(stored), nil, []string{info.Name})
			if info.Fixed || info.OneWay {
				require.Len(t, problems, 1, info.Name)
				require.Contains(t, problems[0].Message, info.Name+" cannot be unset")
				continue
			}
			require.Empty(t, problems, info.Name)
			require.Empty(t, values, info.Name)
		}
	}
}

func TestUnsetForgivesSpellingAndLeavesTheRest(t *testing.T) {
	before := current(rack.Values{"node_disk": "50", "node_type": "m6i.large"})
	values, problems := Change(before, typed{"build_node_enabled": "true"}, []string{" Node_Disk ", "node_disk"})
	require.Empty(t, problems)
	require.Equal(t, rack.Values{"node_type": "m6i.large", "build_node_enabled": "true"}, values)
	require.Equal(t, "50", before.Values["node_disk"])
}

func TestUnsetListsEveryProblem(t *testing.T) {
	_, problems := Change(current(nil), typed{"NODE_TYPE": "m6i.large"}, []string{"node_type", "node_dsk"})
	require.Equal(t, []string{
		"unknown parameter 'node_dsk' (did you mean 'node_disk'?)",
		"node_type is both set and unset: name it only once",
	}, messages(problems))

	_, problems = Change(current(nil), nil, slices.Repeat([]string{"node_disk"}, maxTyped+1))
	require.Len(t, problems, 1)
	require.Contains(t, problems[0].Message, "names 201 parameters")
}

func TestUnsetKeepsToTheRulesBetweenParameters(t *testing.T) {
	before := current(rack.Values{MinOnDemand.Name: "150", MaxOnDemand.Name: "200"})
	_, problems := Change(before, nil, []string{MaxOnDemand.Name})
	require.Len(t, problems, 1)
	require.Contains(t, problems[0].Message, "must not be greater than")

	_, problems = Change(before, nil, []string{MaxOnDemand.Name, MinOnDemand.Name})
	require.Empty(t, problems)
}
