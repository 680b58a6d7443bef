package service

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

const (
	maxStages   = 20
	longestSoak = 30 * 24 * time.Hour
)

// StageSpec describes a stage, as typed. It has at most one of Racks, Selector and Count, and with none takes the racks that are left.
type StageSpec struct {
	Racks    []string
	Selector string
	Count    *int
	Soak     string
}

// stage is a StageSpec that has been checked.
type stage struct {
	racks    []string
	selector labels.Selector // nil unless it has one
	count    int
	soak     time.Duration
}

// readStages checks the stages against the rollout's racks.
func readStages(specs []StageSpec, racks []rack.Rack) ([]stage, error) {
	var wrong problems
	if len(specs) > maxStages {
		wrong.add("stages", "may hold at most %d, not %d", maxStages, len(specs))
		return nil, wrong.err()
	}
	stages, named := make([]stage, len(specs)), map[string]bool{}
	for i, spec := range specs {
		field := fmt.Sprintf("stages[%d]", i)
		stages[i] = wrong.readStage(field, spec, racks)
		for _, name := range stages[i].racks {
			if named[name] {
				wrong.add(field, "names %s, which is named before", name)
			}
			named[name] = true
		}
	}
	return stages, wrong.err()
}

func (p *problems) readStage(field string, spec StageSpec, racks []rack.Rack) (s stage) {
	ways := 0
	if spec.Racks != nil {
		ways++
		if s.racks = p.readRackNames(field, spec.Racks, namesOf(racks)); len(spec.Racks) == 0 {
			p.add(field, "has an empty list of racks")
		}
	}
	if strings.TrimSpace(spec.Selector) != "" {
		ways++
		var err error
		if s.selector, err = parseSelector(spec.Selector); err != nil {
			p.add(field+".selector", "%v", err)
		} else if !slices.ContainsFunc(racks, func(r rack.Rack) bool { return s.selector.Matches(labels.Set(r.Labels)) }) {
			p.add(field+".selector", "matches none of the rollout's racks")
		}
	}
	if spec.Count != nil {
		ways++
		if s.count = *spec.Count; s.count < 1 {
			p.add(field+".count", "must be 1 or more, not %d", s.count)
		}
	}
	if ways > 1 {
		p.add(field, "takes only one of racks, selector and count")
	}
	if strings.TrimSpace(spec.Soak) != "" {
		var ok bool
		if s.soak, ok = dates.Span(spec.Soak); !ok || s.soak > longestSoak {
			p.add(field+".soak", "must be a duration such as 10m or 2d, of at most 30d, not %.40q", spec.Soak)
		}
	}
	return s
}

func namesOf(racks []rack.Rack) []string {
	names := make([]string, len(racks))
	for i, r := range racks {
		names[i] = r.Name
	}
	return names
}

// readRackNames keeps the names that are known, and notes the others.
func (p *problems) readRackNames(field string, typed, known []string) (names []string) {
	for _, name := range typed {
		if slices.Contains(known, fold(name)) {
			names = append(names, fold(name))
		} else {
			p.add(field, "names %.70q, which is not one of the selected racks%s", name, wording.DidYouMean(fold(name), known))
		}
	}
	return names
}

// assignStages gives each plan its stage, and returns the stages' soaks. plans and racks are in the same order.
//
// A rack that a stage names waits for that stage. A count takes only racks that change, since no other tries the change
// out. The racks that are left form a last stage, and a stage that gets no rack is dropped.
func assignStages(stages []stage, plans []rack.RackPlan, racks []rack.Rack) (soaks []time.Duration) {
	for _, s := range append(slices.Clone(stages), stage{}) {
		taken := 0
		for i := range plans {
			p := &plans[i]
			var takes bool
			switch {
			case p.Stage != 0:
			case s.racks != nil || slices.ContainsFunc(stages, func(other stage) bool { return slices.Contains(other.racks, p.Rack) }):
				takes = slices.Contains(s.racks, p.Rack)
			case s.selector != nil:
				takes = s.selector.Matches(labels.Set(racks[i].Labels))
			default:
				takes = s.count == 0 || taken < s.count && !p.Unchanged
			}
			if takes {
				p.Stage, taken = len(soaks)+1, taken+1
			}
		}
		if taken > 0 {
			soaks = append(soaks, s.soak)
		}
	}
	return soaks
}
