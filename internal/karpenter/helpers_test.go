package karpenter

import (
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

const cluster = "my-rack"

type typed = map[string]string

// current is the values on a rack of the latest version, which manages every parameter.
func current(v rack.Values) rack.Settings {
	return rack.Settings{Version: params.PerZoneCountSince, Values: v}
}

// try is what a request does with typed values on a rack that has none stored.
func try(values typed) (rack.Values, []rack.Problem) {
	after, problems := params.Set(current(nil), values)
	return after, append(problems, Validate(rack.Settings{}, current(after))...)
}

func valid(t require.TestingT, values typed) rack.Values {
	after, problems := try(values)
	require.Empty(t, problems)
	return after
}

func render(t require.TestingT, v rack.Values) map[string]rack.Object {
	objects, err := Render(cluster, current(v))
	require.NoError(t, err)
	return byID(t, objects)
}

func byID(t require.TestingT, objects []rack.Object) map[string]rack.Object {
	found := map[string]rack.Object{}
	for _, object := range objects {
		found[object.ID()] = object
	}
	require.Len(t, found, len(objects))
	return found
}

// asConvoxMade is the objects as a cluster would hold them had Convox written them.
func asConvoxMade(objects map[string]rack.Object) (live []rack.Object) {
	for _, object := range objects {
		object.Labels = nil
		live = append(live, Defaulted(object))
	}
	return live
}

func nodeValues(v rack.Values) rack.Values {
	base := rack.Values{}
	for _, name := range borrowedParams {
		if value, ok := v[name]; ok {
			base[name] = value
		}
	}
	return base
}

// requireAdoptsItself checks that adopting what the values render gives valid values that render the same.
func requireAdoptsItself(t require.TestingT, v rack.Values) rack.Values {
	want := render(t, v)
	adopted, findings := Adopt(cluster, current(nodeValues(v)), asConvoxMade(want))
	require.Empty(t, findings, adopted)
	require.Equal(t, adopted, valid(t, adopted))
	got := render(t, adopted)
	require.Len(t, got, len(want))
	for id, object := range want {
		require.Empty(t, Diff(object, got[id]), id)
	}
	return adopted
}
