package web

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/wording"
)

const (
	hoursPerDay = 24
	uncapped    = math.MaxInt
)

type poolWeek struct {
	Pool  string
	Nodes int
	Empty bool // and Nodes is only an example
	Maps  []heatMap
}

// heatMap is a pool's week for one reason.
type heatMap struct {
	Reason    string
	Disabled  string
	Days      []heatDay
	Intervals []foresight.Interval // on the visitor's clock
}

type heatDay struct {
	Date time.Time
	Runs []heatRun
}

// heatRun is neighbouring hours of one day that are alike.
type heatRun struct {
	allowance
	From, Hours int
	Shade       string
}

// allowance is how many nodes may be disrupted during an hour on the clock.
type allowance struct {
	covered     bool // false for an hour that daylight saving skips, or that lies outside the week
	least, most int
}

func (a allowance) with(nodes int) allowance {
	if !a.covered {
		return allowance{true, nodes, nodes}
	}
	return allowance{true, min(a.least, nodes), max(a.most, nodes)}
}

func heatMaps(calendar foresight.Calendar, zone *time.Location) []poolWeek {
	weeks := make([]poolWeek, len(calendar.Pools))
	for i, pool := range calendar.Pools {
		weeks[i] = poolWeek{Pool: pool.Pool, Nodes: pool.Nodes, Empty: pool.Empty}
		for _, reason := range pool.Reasons {
			weeks[i].Maps = append(weeks[i].Maps, heatMapOf(reason, pool.Nodes, zone))
		}
	}
	return weeks
}

func heatMapOf(reason foresight.ReasonCalendar, poolNodes int, zone *time.Location) heatMap {
	m := heatMap{Reason: reason.Reason, Disabled: reason.Disabled}
	var hours [][hoursPerDay]allowance // of each of m.Days
	for _, interval := range reason.Intervals {
		interval.Start, interval.End = interval.Start.In(zone), interval.End.In(zone)
		m.Intervals = append(m.Intervals, interval)
		nodes := uncapped
		if interval.Allowed != nil {
			nodes = *interval.Allowed
		}
		// Every zone's hours begin on a quarter hour of UTC.
		const quarter = 15 * time.Minute
		for t := interval.Start; t.Before(interval.End); t = t.Truncate(quarter).Add(quarter) {
			if len(m.Days) == 0 || m.Days[len(m.Days)-1].Date.YearDay() != t.YearDay() {
				m.Days, hours = append(m.Days, heatDay{Date: t}), append(hours, [hoursPerDay]allowance{})
			}
			hour := &hours[len(hours)-1][t.Hour()]
			*hour = hour.with(nodes)
		}
	}
	for i := range m.Days {
		m.Days[i].Runs = runsOf(hours[i], poolNodes)
	}
	return m
}

func runsOf(hours [hoursPerDay]allowance, poolNodes int) (runs []heatRun) {
	for hour, a := range hours {
		if hour == 0 || a != hours[hour-1] {
			runs = append(runs, heatRun{allowance: a, From: hour, Shade: a.shade(poolNodes)})
		}
		runs[len(runs)-1].Hours++
	}
	return runs
}

// shade deepens with the share of the pool that may go at once.
func (a allowance) shade(poolNodes int) string {
	switch {
	case !a.covered:
		return "gap"
	case a.least != a.most:
		return "mixed"
	case a.most == 0:
		return "none"
	case a.most >= poolNodes:
		return "all"
	case a.most*4 > poolNodes:
		return "many"
	}
	return "few"
}

// Mark is what the run's cell shows.
func (r heatRun) Mark() string {
	switch {
	case !r.covered:
		return ""
	case r.least != r.most:
		return "~"
	case r.most == uncapped:
		return "∞"
	}
	return strconv.Itoa(r.most)
}

// Words is the text equivalent of the cell's place, shade and mark.
func (r heatRun) Words() string {
	amount := "any number of nodes"
	if r.most != uncapped {
		amount = wording.Count(r.most, "node")
	}
	switch {
	case !r.covered:
		amount = "not part of this week"
	case r.least != r.most:
		amount = fmt.Sprintf("from %d to %s", r.least, amount)
	}
	return fmt.Sprintf("%02d:00 to %02d:00: %s", r.From, r.From+r.Hours, amount)
}
