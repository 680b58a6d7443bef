package params

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// poolRules are the rules that span the parameters of Karpenter's pools.
func poolRules(s rack.Settings) []ruleProblem {
	broken := windowRules(s.Values)
	for _, p := range []Param[int]{PoolIOPS, PoolThroughput} {
		if kind := PoolVolumeType.Of(s.Values); p.Of(s.Values) != 0 && kind != VolumeGP3 {
			broken = append(broken, newRuleProblem(p.Name, fmt.Sprintf(
				"is only for gp3 volumes, and %s is %s: set it to 0, and give an additional pool on gp3 its own %s or %s",
				PoolVolumeType.Name, kind, FieldIOPS.Name, FieldThroughput.Name), PoolVolumeType.Name))
		}
	}
	// The fields of the latest version need no check, which saves reading a long list again.
	if !s.Version.Before(VolumeTuningSince) {
		return broken
	}
	for i, entry := range ExtraPools.Of(s.Values) {
		for _, name := range FieldsMissingAt(entry, s.Version) {
			broken = append(broken, ruleProblem{ProblemAt(ExtraPools.Name, fmt.Sprintf("[%d].%s", i, name), fmt.Sprintf(
				"requires rack version %s or later, and this rack is at %s", poolFields[name].MinVersion, s.Version)), nil})
		}
	}
	return broken
}

func windowRules(values rack.Values) (broken []ruleProblem) {
	schedule, duration := BlockSchedule.Of(values), BlockDuration.Of(values)
	const together = "needs %s: set the two together, and clear them together"
	switch {
	case schedule == "" && duration == "":
		return nil
	case duration == "":
		return []ruleProblem{newRuleProblem(BlockSchedule.Name, fmt.Sprintf(together, BlockDuration.Name), BlockDuration.Name)}
	case schedule == "":
		return []ruleProblem{newRuleProblem(BlockDuration.Name, fmt.Sprintf(together, BlockSchedule.Name), BlockSchedule.Name)}
	}
	if length, _ := time.ParseDuration(duration); length >= windowGap(schedule) { // parse wrote it
		broken = append(broken, newRuleProblem(BlockDuration.Name, fmt.Sprintf("must be under %s for the schedule %s, or the window may never close",
			ShortDuration(windowGap(schedule)), wording.Quote(schedule)), BlockSchedule.Name))
	}
	var config struct {
		NodePool struct {
			Disruption map[string]json.RawMessage `json:"disruption"`
		} `json:"nodePool"`
	}
	_ = json.Unmarshal([]byte(KarpenterConfig.Of(values)), &config) // package karpenter reports a config of another shape
	if _, replaced := config.NodePool.Disruption["budgets"]; replaced {
		broken = append(broken, newRuleProblem(BlockSchedule.Name, fmt.Sprintf(
			"cannot be set while %s has nodePool.disruption.budgets, which replace it in the workload pool: remove one of the two",
			KarpenterConfig.Name), KarpenterConfig.Name))
	}
	return broken
}
