package foresight

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

type change = map[string]string

var (
	instanceTypes = sandbox.InstanceTypes("us-east-2")
	zones         = []string{"us-east-2a", "us-east-2b", "us-east-2c"}
)

// given is a three-zone rack that runs Karpenter, after some changes.
func given(t testing.TB, changes ...change) Input {
	t.Helper()
	in := rendered(t, Input{
		Values:  rack.Values{"karpenter_auth_mode": "true", "karpenter_enabled": "true"},
		Cluster: rack.Cluster{InstanceTypes: instanceTypes},
		Scope:   rack.Scope{InstanceTypes: true},
		Zones:   zones,
	})
	for _, c := range changes {
		in = with(t, in, c)
	}
	return in
}

func current(v rack.Values) rack.Settings {
	return rack.Settings{Version: params.PerZoneCountSince, Values: v}
}

// with applies a change, which has to be valid.
func with(t testing.TB, in Input, c change) Input {
	t.Helper()
	values, problems := params.Set(current(maps.Clone(in.Values)), c)
	require.Empty(t, append(problems, karpenter.Validate(current(in.Values), current(values))...))
	in.Values = values
	return rendered(t, in)
}

func rendered(t testing.TB, in Input) Input {
	t.Helper()
	var err error
	in.Objects, err = karpenter.Render("my-rack", current(in.Values))
	require.NoError(t, err)
	return in
}

func offline(in Input) Input { return Input{Values: in.Values, Objects: in.Objects} }

func config(json string) change   { return change{"karpenter_config": json} }
func overlays(json string) change { return change{"karpenter_node_overlays_config": "[" + json + "]"} }
func pools(json string) change {
	return change{"additional_karpenter_nodepools_config": "[" + json + "]"}
}

func budgets(json string) change {
	return config(`{"nodePool":{"disruption":{"budgets":[` + json + `]}}}`)
}

func requirements(json string) change {
	return config(`{"nodePool":{"template":{"spec":{"requirements":[` + json + `]}}}}`)
}

// overlayOn is an overlay for one instance family.
func overlayOn(name, family, rest string) string {
	return `{"name":"` + name + `","requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["` + family + `"]}],` + rest + `}`
}

func codes(findings []rack.Finding) (codes []string) {
	for _, finding := range findings {
		codes = append(codes, finding.Code)
	}
	return codes
}

func find(t testing.TB, findings []rack.Finding, code string) rack.Finding {
	t.Helper()
	i := slices.Index(codes(findings), code)
	require.GreaterOrEqual(t, i, 0, "no %s among %v", code, findings)
	return findings[i]
}
