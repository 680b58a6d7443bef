package display

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

// The cells of the grid that are not a number of nodes.
const (
	noCap = "*"
	mixed = "~"
)

// Calendar draws a grid of days by hours for each pool and reason. Reasons with the same week share one.
func (p *Printer) Calendar(calendar client.Calendar) { p.calendar(calendar, false) }

// calendar, if brief, gives one line to a week that never varies.
func (p *Printer) calendar(calendar client.Calendar, brief bool) {
	zone, err := time.LoadLocation(calendar.TimeZone)
	if err != nil {
		zone = calendar.From.Location() // a bare offset
	}
	p.Toned(Bold, "Nodes that Karpenter may disrupt at once, by hour (%s)", calendar.TimeZone)
	for _, pool := range calendar.Pools {
		size := wording.Count(pool.Nodes, "node")
		if pool.Empty {
			size = "empty now; if it had " + size
		}
		for _, group := range groupReasons(pool.Reasons) {
			p.Heading(Bold, fmt.Sprintf("Pool %s (%s): %s", pool.Pool, size, group.Reason))
			switch {
			case group.Disabled != "":
				p.Prose(Plain, "  ", "never: "+group.Disabled)
			case brief && len(group.Intervals) == 1 && group.Intervals[0].Allowed != nil:
				p.Prose(Plain, "  ", fmt.Sprintf("%s, all week (budget: %s)", cellOf(group.Intervals[0]), group.Intervals[0].Budget))
			default:
				p.grid(daysOf(group.Intervals, zone))
				p.legend(group.Intervals, zone)
			}
		}
	}
	if len(calendar.NotHeldBack) > 0 {
		p.Heading(Bold, "Budgets do not hold back")
	}
	for _, what := range calendar.NotHeldBack {
		p.Prose(Plain, "  - ", what)
	}
}

func groupReasons(reasons []client.ReasonCalendar) (groups []client.ReasonCalendar) {
	sameInterval := func(a, b client.Interval) bool {
		return a.End.Equal(b.End) && cellOf(a) == cellOf(b) && a.Budget == b.Budget
	}
	for _, reason := range reasons {
		at := slices.IndexFunc(groups, func(group client.ReasonCalendar) bool {
			return group.Disabled == reason.Disabled && slices.EqualFunc(group.Intervals, reason.Intervals, sameInterval)
		})
		if at < 0 {
			groups = append(groups, reason)
		} else {
			groups[at].Reason += ", " + reason.Reason
		}
	}
	return groups
}

func cellOf(interval client.Interval) string {
	if interval.Allowed == nil {
		return noCap
	}
	return strconv.Itoa(*interval.Allowed)
}

// day is a row of the grid. An hour that the clock skips is empty, and one that it repeats covers both.
type day struct {
	label string
	hours [24]string
}

func daysOf(intervals []client.Interval, zone *time.Location) (days []day) {
	for _, interval := range intervals {
		for t := interval.Start.In(zone); t.Before(interval.End); t = nextHour(t) {
			if label := t.Format("Mon 02"); len(days) == 0 || days[len(days)-1].label != label {
				days = append(days, day{label: label})
			}
			if cell := &days[len(days)-1].hours[t.Hour()]; *cell == "" {
				*cell = cellOf(interval)
			} else if *cell != cellOf(interval) {
				*cell = mixed
			}
		}
	}
	return days
}

// nextHour goes by the local clock, which in some zones is not a whole number of hours from UTC.
func nextHour(t time.Time) time.Time {
	return t.Truncate(time.Minute).Add(time.Duration(60-t.Minute()) * time.Minute)
}

func (p *Printer) grid(days []day) {
	width := 3
	for _, d := range days {
		for _, cell := range d.hours {
			width = max(width, len(cell)+1)
		}
	}
	header := "        "
	for hour := range 24 {
		header += fmt.Sprintf("%*.2d", width, hour)
	}
	p.Toned(Dim, "%s", header)
	for _, d := range days {
		line := "  " + d.label
		for _, cell := range d.hours {
			line += strings.Repeat(" ", width-len(cell)) + p.paint(toneOf(cell), cell)
		}
		p.write(strings.TrimRight(line, " ") + "\n")
	}
}

func toneOf(cell string) Tone {
	switch cell {
	case "0":
		return Cyan
	case noCap:
		return Red
	case mixed:
		return Yellow
	}
	return Green
}

// legend names the budget behind each number, and gives the times that the grid is too coarse for.
func (p *Printer) legend(intervals []client.Interval, zone *time.Location) {
	const maxTimes = 14
	var shown, times []string
	for i, interval := range intervals {
		cell, meaning := cellOf(interval), "budget: "+interval.Budget
		if cell == noCap {
			meaning = "no cap: no budget is in force"
		}
		if !slices.Contains(shown, cell+meaning) {
			shown = append(shown, cell+meaning)
			p.Prose(toneOf(cell), fmt.Sprintf("  %6s  ", cell), meaning)
		}
		start := interval.Start.In(zone)
		repeated := start.Add(-time.Minute).Hour() == start.Hour() // true within an hour, and as the clock goes back
		if i > 0 && repeated && cell != cellOf(intervals[i-1]) {
			times = append(times, start.Format("Mon 15:04")+" to "+cell)
		}
	}
	if len(times) > maxTimes {
		times = append(times[:maxTimes], fmt.Sprintf("and %d more", len(times)-maxTimes))
	}
	if times != nil {
		p.Prose(toneOf(mixed), fmt.Sprintf("  %6s  ", mixed), "changes within the hour: "+strings.Join(times, ", "))
	}
}
