package plan

import (
	"fmt"
	"slices"
	"sort"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/plan/fit"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

func certain(verdict fit.Verdict) bool { return verdict.Outcome != fit.Doubtful }

// blockTrimWithoutRoom says how many of the chosen nodes can go before a pod certainly has no place.
// The groups lose them in turn, as they would under a higher minimum.
func (p *planner) blockTrimWithoutRoom() {
	position, taken := map[string]int{}, map[string]int{}
	for _, node := range slices.Backward(p.trim.Chosen) {
		position[node.Instance] = taken[node.Group]
		taken[node.Group]++
	}
	inTurn := slices.SortedStableFunc(slices.Values(p.trim.Chosen), func(a, b steps.SurplusNode) int { return position[b.Instance] - position[a.Instance] })
	tooMany := sort.Search(len(inTurn), func(count int) bool {
		fewer := p.trim
		fewer.Chosen = inTurn[:count]
		waves := p.wavesWith(fewer)
		_, evicted := p.podsOn(waveNumbers(waves))
		return len(evicted) > 0 && slices.ContainsFunc(fit.Judge(p.remaining(waves), evicted), certain)
	})
	if tooMany == 0 { // the trim is not the cause
		return
	}
	most := tooMany - 1
	finding := rack.Finding{
		Code:    "trim_no_room",
		Message: fmt.Sprintf("the pods would not fit on what remains: at most %d of the %s can go", most, wording.Count(len(inTurn), "node")),
		Remedy:  "make room first, or set a higher minimum and trim to that",
	}
	var sizes []string
	for _, group := range p.trim.Groups {
		left := group.Target
		for _, node := range inTurn[most:] {
			if node.Group == group.Name {
				left++
			}
		}
		sizes = append(sizes, fmt.Sprintf("%d in %s", left, group.Name))
	}
	if most > 0 {
		finding.Message += ", which leaves " + wording.Some(sizes)
	}
	p.block(finding)
}
