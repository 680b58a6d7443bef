package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// Target is the values that a rack should have.
type Target struct {
	Rack string
	// Params may be spelled in any way that the server takes. An empty one unsets a clearable parameter.
	Params map[string]string
	// Unsets says which of the rack's other values to remove. Nil keeps them all.
	Unsets func(name string) bool
	// Options gives the change its Trim, OverwriteDrift and Reason.
	Options PlanRequest
	OnRetry func(error)
}

// Match is the change that takes a rack to a Target, with the state that it was planned on. It can be saved as JSON.
type Match struct {
	Rack string `json:"rack"`
	Tag  string `json:"tag"`
	// Request names only the values that change. To name one more would also put its drift right.
	Request PlanRequest `json:"request,omitzero"`
	// Plan is the zero value if no value changes.
	Plan Plan `json:"plan,omitzero"`
	// Before is the rack's stored values, as its queue will leave them.
	Before Values `json:"-"`
}

// PlanMatch finds the values that differ from the target, and plans their change. The server decides whether two spellings mean the same.
func (c *ClientWithResponses) PlanMatch(ctx context.Context, target Target) (Match, error) {
	values, tag, err := c.valuesAfterQueue(ctx, target.Rack, target.OnRetry)
	m := Match{Rack: target.Rack, Tag: tag, Before: values.Params}
	if err != nil {
		return m, err
	}
	request := PlanRequest{Params: TypedValues{}, Trim: target.Options.Trim, OverwriteDrift: target.Options.OverwriteDrift, Reason: target.Options.Reason}
	named := map[string]bool{}
	for name, value := range target.Params {
		named[FoldName(name)] = true
		if stored, set := m.Before[name]; !set || stored != value {
			request.Params[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Before)) {
		if !named[name] && target.Unsets != nil && target.Unsets(name) {
			request.Unset = append(request.Unset, name)
		}
	}
	for len(request.Params)+len(request.Unset) > 0 {
		plan, err := c.plan(ctx, Submission{Rack: m.Rack, Request: request, OnRetry: target.OnRetry})
		if err != nil {
			return m, err
		}
		if !request.dropUnchanged(plan.Changes) {
			if m.Request, m.Plan = request, plan; m.Tag == "" {
				return m, errNoTag
			}
			break
		}
	}
	return m, nil
}

// FoldName gives a parameter's name the server's spelling.
func FoldName(name string) string {
	return strings.ToLower(strings.TrimFunc(name, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }))
}

// dropUnchanged reports whether the request named a value that it does not change.
func (r *PlanRequest) dropUnchanged(changes []Change) bool {
	unchanged := func(name string) bool {
		return !slices.ContainsFunc(changes, func(change Change) bool { return change.Param == FoldName(name) })
	}
	before := len(r.Params) + len(r.Unset)
	maps.DeleteFunc(r.Params, func(name string, _ any) bool { return unchanged(name) })
	r.Unset = slices.DeleteFunc(r.Unset, unchanged)
	return len(r.Params)+len(r.Unset) < before
}

// ValuesAfterQueue is a rack's stored values, with the changes of its queued applies laid over them.
func (c *ClientWithResponses) ValuesAfterQueue(ctx context.Context, rack string, onRetry func(error)) (RackParams, error) {
	values, _, err := c.valuesAfterQueue(ctx, rack, onRetry)
	return values, err
}

// valuesAfterQueue reads the tag first, so that the tag is stale if the queue moves meanwhile.
func (c *ClientWithResponses) valuesAfterQueue(ctx context.Context, rack string, onRetry func(error)) (RackParams, string, error) {
	values, tag, err := c.readValues(ctx, rack, onRetry)
	if err != nil {
		return values, "", err
	}
	queued, err := Retry(ctx, LongRetry, onRetry, func() (*ListAppliesResponse, error) {
		return c.ListAppliesWithResponse(ctx, rack, &ListAppliesParams{Status: new(StatusQueued)})
	})
	if err != nil {
		return values, "", err
	}
	for _, apply := range slices.Backward(queued.JSON200.Items) {
		values.Params = values.Params.With(apply.Changes)
	}
	return values, tag, nil
}

// With returns the values as the changes leave them.
func (v Values) With(changes []Change) Values {
	after := Values{}
	maps.Copy(after, v)
	for _, change := range changes {
		if change.New == nil {
			delete(after, change.Param)
		} else if change.Param != "version" {
			after[change.Param] = *change.New
		}
	}
	return after
}

// Submission runs exactly what was planned. It gives ErrMoved if the rack's values or queue have changed
// since, if the steps are no longer the same, or if a risk is new or larger.
func (m Match) Submission() Submission {
	s := Submission{Rack: m.Rack, Request: m.Request, Tag: m.Tag, CanConfirm: true}
	s.Request.RiskDigest = m.Plan.RiskDigest
	s.Review = func(now Plan) (bool, error) {
		for _, risk := range now.Risks {
			if !slices.ContainsFunc(m.Plan.Risks, func(seen Risk) bool { return seen.Code == risk.Code && seen.Resource == risk.Resource }) {
				return false, fmt.Errorf("%s %w: the change now %s", m.Rack, ErrMoved, risk.Message)
			}
		}
		if !slices.EqualFunc(now.Steps, m.Plan.Steps, sameStep) {
			return false, fmt.Errorf("%s %w: its cluster has changed, and needs other steps", m.Rack, ErrMoved)
		}
		return true, nil
	}
	return s
}

// sameStep leaves out summaries, which hold live counts, and the fields' values, some of which a viewer's plan hides.
func sameStep(a, b Step) bool {
	return a.Kind == b.Kind && a.Target == b.Target && slices.EqualFunc(a.Diff, b.Diff, func(a, b FieldDiff) bool { return a.Path == b.Path })
}
