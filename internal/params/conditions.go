package params

import "github.com/rackd/rackd/internal/rack"

// Condition says that a parameter has an effect only while another parameter has a certain value.
type Condition struct {
	Param, Value string
	// Code is the code of the warning for a value that is set while the condition does not hold.
	Code string
	// Unmet ends that warning's sentence, "NAME is stored, but has no effect while ...".
	Unmet string
}

var (
	karpenterOn = Condition{
		Param: KarpenterEnabled.Name, Value: "true", Code: "karpenter_off", Unmet: "Karpenter is off (" + KarpenterEnabled.Name + " is false)",
	}
	karpenterOff  = Condition{Param: KarpenterEnabled.Name, Value: "false", Code: "karpenter_on", Unmet: "Karpenter is on"}
	buildsOn      = Condition{Param: BuildEnabled.Name, Value: "true", Code: "build_node_off", Unmet: BuildEnabled.Name + " is false"}
	mixedCapacity = Condition{Param: NodeCapacityType.Name, Value: CapacityMixed, Code: "not_mixed", Unmet: NodeCapacityType.Name + " is not mixed"}
)

// UnmetCondition returns the first condition that keeps the named parameter from having an effect under these values.
func UnmetCondition(name string, values rack.Values) (unmet Condition, found bool) {
	for _, condition := range catalogue[name].InForce {
		if catalogue[condition.Param].Text(values) != condition.Value {
			return condition, true
		}
	}
	return Condition{}, false
}
