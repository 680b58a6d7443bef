package service

import (
	"maps"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/userdata"
)

// masked is the value as the caller may see it. User data often holds credentials, so viewers do
// not see it. Each mask function returns a copy.
func masked[T any](c Caller, value T, mask func(T) T) T {
	if c.Can(rack.Operator) || c.Can(rack.Auditor) {
		return value
	}
	return mask(value)
}

func maskEach[T any](list []T, mask func(T) T) []T {
	if list == nil {
		return nil
	}
	copied := make([]T, len(list))
	for i, item := range list {
		copied[i] = mask(item)
	}
	return copied
}

func maskValues(values rack.Values) rack.Values {
	values = maps.Clone(values)
	for name, value := range values {
		values[name] = userdata.MaskJSON(value)
	}
	return values
}

func maskRack(r rack.Rack) rack.Rack {
	r.Values = maskValues(r.Values)
	return r
}

func maskChange(change rack.Change) rack.Change {
	for _, value := range []**string{&change.Old, &change.New} {
		if *value != nil {
			*value = new(userdata.MaskJSON(**value))
		}
	}
	return change
}

func maskComparison(c Comparison) Comparison {
	c.From.Values, c.To.Values, c.Changes = maskValues(c.From.Values), maskValues(c.To.Values), maskEach(c.Changes, maskChange)
	return c
}

func maskHistoryRow(row rack.HistoryRow) rack.HistoryRow {
	row.Change, row.Reason = maskChange(row.Change), userdata.MaskText(row.Reason) // a rollback's reason is its failure
	row.Confirmed = maskEach(row.Confirmed, maskRisk)
	return row
}

func maskObject(object rack.Object) rack.Object {
	if _, has := object.Spec[userdata.Field]; has {
		object.Spec = maps.Clone(object.Spec)
		object.Spec[userdata.Field] = userdata.Mask
	}
	return object
}

func maskDrift(drift rack.Drift) rack.Drift {
	drift.Differences = maskEach(drift.Differences, func(d rack.Difference) rack.Difference {
		d.Want, d.Live = userdata.MaskField(d.Field, d.Want), userdata.MaskField(d.Field, d.Live)
		return d
	})
	return drift
}

func maskFinding(f rack.Finding) rack.Finding {
	f.Message, f.Remedy, f.Params = userdata.MaskText(f.Message), userdata.MaskText(f.Remedy), maskValues(f.Params)
	return f
}

func maskFindings(findings []rack.Finding) []rack.Finding { return maskEach(findings, maskFinding) }

func maskRisk(risk rack.Risk) rack.Risk {
	risk.Message = userdata.MaskText(risk.Message)
	return risk
}

func maskEvent(e rack.Event) rack.Event {
	e.Message = userdata.MaskText(e.Message)
	return e
}

func maskFailure(failure *rack.Failure) *rack.Failure {
	if failure == nil {
		return nil
	}
	return &rack.Failure{Code: failure.Code, Message: userdata.MaskText(failure.Message), Values: failure.Values, Cause: userdata.MaskText(failure.Cause)}
}

func maskLeftover(l rack.Leftover) rack.Leftover {
	l.Message, l.Command = userdata.MaskText(l.Message), userdata.MaskText(l.Command)
	return l
}

func maskStep(step rack.Step) rack.Step {
	step.Spec, step.State, step.Journal.Emitted = nil, nil, nil // only workers read them
	for _, text := range []*string{&step.Summary, &step.Particulars, &step.Detail} {
		*text = userdata.MaskText(*text)
	}
	step.Diff = maskEach(step.Diff, func(d rack.FieldDiff) rack.FieldDiff {
		d.Old, d.New = userdata.MaskField(d.Path, d.Old), userdata.MaskField(d.Path, d.New)
		return d
	})
	step.Journal.Failure, step.Leftovers = maskFailure(step.Journal.Failure), maskEach(step.Leftovers, maskLeftover)
	return step
}

func maskRequest(req rack.Request) rack.Request {
	req.Params = maps.Clone(req.Params)
	for name := range req.Params {
		// As typed, a document may be spelled in any way.
		if info, _ := params.Lookup(name); info.Type == params.TypeJSON {
			req.Params[name] = userdata.Mask
		}
	}
	req.Target.Values, req.Import.Findings = maskValues(req.Target.Values), maskFindings(req.Import.Findings)
	return req
}

func maskApply(a rack.Apply) rack.Apply {
	a.Request = maskRequest(a.Request)
	a.Changes, a.Steps, a.Risks = maskEach(a.Changes, maskChange), maskEach(a.Steps, maskStep), maskEach(a.Risks, maskRisk)
	a.Warnings, a.Leftovers, a.Failure = maskFindings(a.Warnings), maskEach(a.Leftovers, maskLeftover), maskFailure(a.Failure)
	return a
}

func maskEffects(e rack.Effects) rack.Effects {
	e.Changes, e.Steps, e.Risks = maskEach(e.Changes, maskChange), maskEach(e.Steps, maskStep), maskEach(e.Risks, maskRisk)
	e.Warnings, e.Blockers = maskFindings(e.Warnings), maskFindings(e.Blockers)
	return e
}

func maskProposal(p rack.Proposal) rack.Proposal {
	p.Request, p.Effects, p.Detail = maskRequest(p.Request), maskEffects(p.Effects), userdata.MaskText(p.Detail)
	return p
}

// maskRefusal is for refusals that may quote a stored value.
func maskRefusal(err error) error {
	refusal := refusalIn(err)
	switch {
	case refusal == nil || !strings.Contains(refusal.Detail, userdata.Field):
		return err
	case len(refusal.Problems) > 0:
		return rack.Invalid(maskEach(refusal.Problems, func(p rack.Problem) rack.Problem {
			p.Message = userdata.MaskText(p.Message)
			return p
		})...)
	}
	shown := *refusal
	shown.Detail, shown.Blockers, shown.Risks = userdata.MaskText(shown.Detail), maskFindings(shown.Blockers), maskEach(shown.Risks, maskRisk)
	return &shown
}
