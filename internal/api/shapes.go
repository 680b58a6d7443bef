package api

import (
	"time"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// each converts a list. The result is never nil, so it is never null in JSON.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// texts is a list that is never null in JSON.
func texts(list []string) []string {
	if list == nil {
		return []string{}
	}
	return list
}

// textMap is a map that is never null in JSON.
func textMap(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

// textOrNull makes empty text null.
func textOrNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// timeOrNull makes the zero time null.
func timeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

func changeOf(c rack.Change) wire.Change {
	return wire.Change{Param: c.Param, Old: c.Old, New: c.New, WasUnmanaged: c.WasUnmanaged}
}

func findingOf(f rack.Finding) wire.Finding {
	return wire.Finding{Code: f.Code, Message: f.Message, Resource: f.Resource, Remedy: f.Remedy, Params: f.Params}
}

func differenceOf(d rack.Difference) wire.Difference {
	return wire.Difference{Resource: d.Resource, Field: d.Field, Want: d.Want, Live: d.Live}
}

func stepOf(s rack.Step) wire.Step {
	step := wire.Step{
		Kind: string(s.Kind), Stage: s.Stage, Target: s.Target, Summary: s.Summary, Final: s.Reversibility == rack.Final,
		Status: wire.StepStatus(s.Status), Detail: s.Detail,
		Diff: each(s.Diff, func(d rack.FieldDiff) wire.FieldDiff {
			return wire.FieldDiff{Path: d.Path, Old: textOrNull(d.Old), New: textOrNull(d.New), Rolls: d.Rolls}
		}),
	}
	if s.Progress != nil {
		step.Progress = &wire.Progress{Done: s.Progress.Done, Want: s.Progress.Want, Unit: string(s.Progress.Unit), Waiting: s.Progress.Waiting}
	}
	return step
}

func calendarOf(c foresight.Calendar) wire.Calendar {
	interval := func(i foresight.Interval) wire.Interval {
		return wire.Interval{Start: i.Start, End: i.End, Allowed: i.Allowed, Budget: i.Budget}
	}
	reason := func(r foresight.ReasonCalendar) wire.ReasonCalendar {
		return wire.ReasonCalendar{Reason: r.Reason, Disabled: r.Disabled, Intervals: each(r.Intervals, interval)}
	}
	pool := func(p foresight.PoolCalendar) wire.PoolCalendar {
		return wire.PoolCalendar{Pool: p.Pool, Nodes: p.Nodes, Empty: p.Empty, Reasons: each(p.Reasons, reason)}
	}
	return wire.Calendar{TimeZone: c.TimeZone, From: c.From, Until: c.Until, Pools: each(c.Pools, pool), NotHeldBack: texts(c.NotHeldBack)}
}
