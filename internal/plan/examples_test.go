package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// valuesFor returns values under which the parameter is in force, and which allow its example.
func valuesFor(info params.Info) rack.Values {
	values := rack.Values{}
	for _, condition := range info.InForce {
		values[condition.Param] = condition.Value
	}
	if params.KarpenterEnabled.Of(values) || info.Name == params.KarpenterEnabled.Name {
		values[params.AuthMode.Name] = "true"
	}
	if info.Name == params.BlockSchedule.Name || info.Name == params.BlockDuration.Name { // they go together
		values[params.BlockSchedule.Name], values[params.BlockDuration.Name] = "@daily", "1h"
	}
	return values
}

func TestTheExampleOfEveryParameterChangesAPlan(t *testing.T) {
	for _, info := range params.Catalogue() {
		t.Run(info.Name, func(t *testing.T) {
			w := worldOf(t, valuesFor(info))
			require.Empty(t, w.reconcile().Steps)
			example := info.Name + "=" + info.Example

			switch {
			case info.Name == params.UpdateTimeout.Name: // it governs the apply, and adds no step to it
				timeout, _ := plan.Timeout(w.input(setting(example)).After.Values)
				require.Equal(t, 3*time.Hour, timeout)
			case info.Fixed: // a rack that was registered with it needs another cluster
				w.rack.Values[info.Name] = info.Example
				require.NotEmpty(t, w.reconcile().Steps)
			default:
				p := w.set(example)
				require.Empty(t, p.Blockers)
				require.NotEmpty(t, p.Steps)
				for _, condition := range info.InForce {
					require.NotContains(t, codes(p.Warnings), condition.Code)
				}
			}
		})
	}
}

func TestAParameterThatIsNotInForceGetsItsWarningAndNoStep(t *testing.T) {
	otherValue := map[string]string{"true": "false", "false": "true", params.CapacityMixed: params.CapacityOnDemand}
	for _, info := range params.Catalogue() {
		for _, condition := range info.InForce {
			t.Run(info.Name+"/"+condition.Code, func(t *testing.T) {
				values := valuesFor(info)
				values[condition.Param], values[params.AuthMode.Name] = otherValue[condition.Value], "true"
				if params.KarpenterEnabled.Of(values) {
					delete(values, params.NodeCapacityType.Name)
				}
				p := worldOf(t, values).set(info.Name + "=" + info.Example)
				require.Empty(t, p.Steps)
				require.Equal(t, info.Name+" is stored, but has no effect while "+condition.Unmet, message(t, p.Warnings, condition.Code))
			})
		}
	}
}
