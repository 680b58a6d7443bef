// Package freeze works out when freezes are in force, and on which racks. It is pure.
//
// A schedule and its duration go by the clocks of the freeze's zone. So a freeze from Friday 17:00 for 63 hours
// ends on Monday at 08:00 in every week, and one that begins in an hour which the clocks skip still happens.
package freeze

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// mostWindows bounds how many windows that follow each other without a gap are added up.
const mostWindows = 5000

// Selecting keeps the freezes that select a rack with these labels.
func Selecting(freezes []rack.Freeze, rackLabels map[string]string) []rack.Freeze {
	return slices.DeleteFunc(slices.Clone(freezes), func(f rack.Freeze) bool { return !Selector(f)(rackLabels) })
}

// Selector reports whether the freeze selects a rack with these labels. One that cannot be read selects all.
func Selector(f rack.Freeze) func(rackLabels map[string]string) bool {
	selector, err := labels.Parse(f.Selector)
	return func(rackLabels map[string]string) bool { return err != nil || selector.Matches(labels.Set(rackLabels)) }
}

// CheckSchedule refuses a schedule that cannot be read or never comes. Its error continues a sentence that begins with the field's name.
func CheckSchedule(text string, now time.Time) error {
	schedule, err := parse(text)
	if err == nil && schedule.Next(now.UTC()).IsZero() {
		err = errors.New("no such day comes in the next five years")
	}
	if err != nil {
		return fmt.Errorf(`must be five cron fields, such as "0 17 * * fri", not %.60q (%w)`, text, err)
	}
	return nil
}

func parse(text string) (*cron.SpecSchedule, error) {
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("the zone belongs in time_zone")
	}
	schedule, err := cron.ParseStandard("TZ=UTC " + text)
	spec, ok := schedule.(*cron.SpecSchedule)
	if err == nil && !ok {
		err = errors.New("it names no time of day")
	}
	return spec, err
}

// timetable is a freeze that is ready to be asked about many times.
type timetable struct {
	rack.Freeze
	zone     *time.Location
	schedule *cron.SpecSchedule
	broken   bool // it cannot be read, and so is always in force
}

func timetableOf(f rack.Freeze) timetable {
	t := timetable{Freeze: f}
	var err error
	if t.zone, err = dates.Zone(f.TimeZone); err != nil {
		t.zone = time.UTC
	} else if f.Recurs() {
		t.schedule, err = parse(f.Schedule)
	}
	t.broken = err != nil
	return t
}

// window is the earliest one that has not ended by then. It starts at that very time if it is in force, and is zero if there is none.
func (t timetable) window(at time.Time) (start, end time.Time) {
	at = at.In(t.zone)
	switch {
	case t.broken:
		return at, at.Add(time.Minute)
	case !t.Recurs() && !at.Before(t.Until):
		return start, end
	case !t.Recurs() && at.Before(t.From):
		return t.From.In(t.zone), t.Until.In(t.zone)
	case !t.Recurs():
		return at, t.Until.In(t.zone)
	}
	reached := dates.FurthestClock(at)
	reading := t.schedule.Next(reached.Add(-t.Duration))
	if reading.IsZero() {
		return start, end
	}
	if start = at; reading.After(reached) {
		start = dates.WhenClockReaches(at, reading)
	}
	return start, dates.WhenClockReaches(at, reading.Add(t.Duration))
}

func (t timetable) inForce(at time.Time) bool {
	start, _ := t.window(at)
	return start.Equal(at)
}

// thaw is the first time from at on when none of them is in force. It is zero if none is in sight.
func thaw(all []timetable, at time.Time) time.Time {
	for left := mostWindows; left > 0; {
		before := at
		for _, t := range all {
			for start, end := t.window(at); start.Equal(at) && left > 0; start, end = t.window(at) {
				at, left = end, left-1
			}
		}
		if at.Equal(before) {
			return at
		}
	}
	return time.Time{}
}

// Period is a freeze's present or next stretch of time.
type Period struct {
	InForce bool
	Start   time.Time // of the next one; zero while it is in force, or if it is over
	End     time.Time // zero if it is over, or has no end in sight
}

// PeriodOf says where a freeze stands at a time. Its times are in the freeze's zone.
func PeriodOf(f rack.Freeze, at time.Time) Period {
	t := timetableOf(f)
	switch start, _ := t.window(at); {
	case start.IsZero():
		return Period{}
	case start.Equal(at):
		return Period{InForce: true, End: thaw([]timetable{t}, at)}
	default:
		return Period{Start: start, End: thaw([]timetable{t}, start)}
	}
}

// Hold is the freezes that are in force on a rack. The zero Hold stops nothing.
type Hold struct {
	Freezes []rack.Freeze
	// Until is when applies may start again, after any freeze that follows without a gap. It is zero if that is not in sight.
	Until time.Time
}

// On finds the hold that these freezes have, at a time, on a rack with these labels.
func On(freezes []rack.Freeze, rackLabels map[string]string, at time.Time) (hold Hold) {
	var all []timetable
	for _, f := range Selecting(freezes, rackLabels) {
		t := timetableOf(f)
		if all = append(all, t); t.inForce(at) {
			hold.Freezes = append(hold.Freezes, f)
		}
	}
	if hold.Frozen() {
		hold.Until = thaw(all, at)
	}
	return hold
}

// Frozen reports whether any freeze is in force.
func (h Hold) Frozen() bool { return len(h.Freezes) > 0 }

// Names are those of the freezes.
func Names(freezes []rack.Freeze) (names []string) {
	for _, f := range freezes {
		names = append(names, f.Name)
	}
	return names
}

// String can follow "the rack is", as in "frozen until Mon 2026-12-28 08:00 CET by weekend (nobody is on call)".
func (h Hold) String() string {
	causes := make([]string, len(h.Freezes))
	for i, f := range h.Freezes {
		causes[i] = fmt.Sprintf("%s (%.200s)", f.Name, f.Reason)
	}
	end := "with no end in sight"
	if !h.Until.IsZero() {
		end = "until " + h.Until.Format("Mon 2006-01-02 15:04 MST")
	}
	return fmt.Sprintf("frozen %s by %s", end, wording.Some(causes))
}
