package karpenter

import (
	"slices"
	"testing"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func TestSoundValuesAreAccepted(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) { valid(t, draw(t, false)) })
}

// Validate takes shortcuts with additional pools and with classes. This takes none.
func TestAcceptedValuesPassEveryCheck(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		for id, object := range render(t, drawAccepted(t)) {
			require.Empty(t, Check(object), id)
			require.Empty(t, controllerProblems(object.Kind, Defaulted(object).Spec), id)
			if object.Kind == rack.KindNodeClass {
				requireLaunches(t, object)
			}
		}
	})
}

func TestSkippingUnchangedValuesHidesNothing(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		before, change := drawAccepted(t), draw(t, true)
		for _, name := range sortedKeys(change) {
			if rapid.IntRange(0, 3).Draw(t, "keep") > 0 {
				delete(change, name)
			}
		}
		after, _ := params.Set(rack.Settings{Version: params.PerZoneCountSince, Values: before}, change)
		require.Equal(t, Validate(rack.Settings{}, current(after)), Validate(current(before), current(after)))
	})
}

func TestAdoptRendersTheSameObjects(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) { requireAdoptsItself(t, drawAccepted(t)) })
}

// driftHash is what Karpenter compares. It is safe only on a validated object.
func driftHash(t require.TestingT, object rack.Object) string {
	if object.Kind == rack.KindNodePool {
		var pool karpv1.NodePool
		require.NoError(t, decodeInto(Defaulted(object).Spec, &pool.Spec))
		return pool.Hash()
	}
	var class awsv1.EC2NodeClass
	require.NoError(t, decodeInto(Defaulted(object).Spec, &class.Spec))
	return class.Hash()
}

// Each field in turn is taken from another spec, so that one rolling edit cannot mask the others.
func TestRollsAgreesWithKarpentersHash(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		ours, theirs := render(t, valid(t, draw(t, false))), render(t, valid(t, draw(t, false)))
		for _, at := range []struct {
			id   string
			keys []string
		}{
			{"EC2NodeClass/workload", nil}, {"NodePool/workload", nil},
			{"NodePool/workload", []string{"template", "spec"}}, {"NodePool/workload", []string{"template", "metadata"}},
		} {
			from, donor := ours[at.id], asObject(document.At(theirs[at.id].Spec, at.keys...))
			for _, key := range sortedKeys(donor) {
				to := Defaulted(from)
				asObject(document.At(to.Spec, at.keys...))[key] = donor[key]
				rolls := slices.ContainsFunc(Diff(from, to), func(diff rack.FieldDiff) bool { return diff.Rolls })
				if hashed := driftHash(t, from) != driftHash(t, to); hashed || key != "amiSelectorTerms" { // selectors roll by what they select
					require.Equal(t, hashed, rolls, "%s %s: %v", at.id, key, Diff(from, to))
				}
			}
		}
	})
}

// Fuzzing bytes seldom gives sound JSON with a value of the wrong type deep inside, so this does.
func TestAnyValueAnywhereGetsAVerdict(t *testing.T) {
	t.Parallel()
	strays := []any{nil, true, int64(-1), 0.5, "", "x", []any{}, []any{nil}, []any{fields{}}, fields{}, fields{"": []any{}}}
	rapid.Check(t, func(t *rapid.T) {
		values := draw(t, false)
		name := rapid.SampledFrom([]string{params.KarpenterConfig.Name, params.Overlays.Name, params.ExtraPools.Name}).Draw(t, "param")
		decoded, err := decodeJSON(values[name])
		require.NoError(t, err)
		var scramble func(value any) any
		scramble = func(value any) any {
			for _, key := range sortedKeys(asObject(value)) {
				asObject(value)[key] = scramble(asObject(value)[key])
			}
			for i, item := range asList(value) {
				asList(value)[i] = scramble(item)
			}
			if (generator{t: t}).oneIn(10) {
				return clone(rapid.SampledFrom(strays).Draw(t, "stray"))
			}
			return value
		}
		if v, problems := try(typed{name: encodeJSON(scramble(decoded))}); problems == nil {
			for id, object := range render(t, v) {
				require.Empty(t, Check(object), id)
			}
		}
	})
}
