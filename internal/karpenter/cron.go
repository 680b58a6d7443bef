package karpenter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/robfig/cron/v3"

	"github.com/rackd/rackd/internal/wording"
)

var zonePrefix = regexp.MustCompile(`^\s*(?i:(?:CRON_)?TZ)=`)

// parseSchedule calls the cron library the way Karpenter's budgets do.
func parseSchedule(schedule string) error {
	_, err := cron.ParseStandard("TZ=UTC " + schedule)
	return err
}

// scheduleProblem refuses a schedule that the API server would store and Karpenter could not read.
// One such budget stops all of a pool's voluntary disruption, at all times.
func scheduleProblem(schedule string) string {
	var cause string
	switch err := parseSchedule(schedule); {
	case strings.HasPrefix(schedule, "@every"): // the library takes it, but the CRD does not
		cause = "it takes five fields or a macro such as @daily, but not @every"
	case err == nil:
		return ""
	case zonePrefix.MatchString(schedule):
		cause = "schedules are always in UTC, so drop the zone and shift the hours to UTC"
	default:
		cause = fmt.Sprintf("%.120s", err) + scheduleHint(schedule)
	}
	return "is " + wording.Quote(schedule) + ", which Karpenter cannot read: " + cause
}

const weekdayField = 4

// cronBounds are the first and last values of each field, as numbers and as names.
var cronBounds = [...]struct{ low, high, lowName, highName string }{
	{low: "0", high: "59"}, {low: "0", high: "23"}, {low: "1", high: "31"}, {"1", "12", "jan", "dec"}, {"0", "6", "sun", "sat"},
}

// scheduleHint explains the two things that many other crons accept: weekday 7, and a range that
// wraps around. It suggests a schedule only if nothing else is wrong. It may be empty.
func scheduleHint(schedule string) (hint string) {
	parts := strings.Fields(strings.ToLower(schedule))
	if len(parts) != len(cronBounds) {
		return ""
	}
	var hints []string
	for field := range parts {
		terms := strings.Split(parts[field], ",")
		for i, term := range terms {
			first, last, _ := strings.Cut(term, "-")
			switch {
			case field == weekdayField && (first == "7" || last == "7"):
				terms[i], hints = withoutSeven(first, last), append(hints, "; Sunday is 0, not 7")
			case wraps(field, first, last):
				terms[i], hints = splitRange(field, first, last), append(hints, "; a range cannot wrap around")
			}
		}
		parts[field] = strings.Join(terms, ",")
	}
	slices.Sort(hints)
	hint = strings.Join(slices.Compact(hints), "")
	if fixed := strings.Join(parts, " "); hint != "" && parseSchedule(fixed) == nil {
		hint += " (did you mean " + wording.Quote(fixed) + "?)"
	}
	return hint
}

// withoutSeven rewrites a weekday, or a range of them, that begins or ends with 7.
func withoutSeven(first, last string) string {
	switch {
	case first == "7" && (last == "" || last == "7"):
		return "0"
	case first == "7":
		return cronRange("0", last)
	case first == "0":
		return "0-6"
	}
	return cronRange(first, "6") + ",0"
}

// wraps reports whether a range is valid only with its ends swapped.
func wraps(field int, first, last string) bool {
	valid := func(term string) bool {
		parts := strings.Fields("* * * * *")
		parts[field] = term
		return parseSchedule(strings.Join(parts, " ")) == nil
	}
	return last != "" && !valid(first+"-"+last) && valid(last+"-"+first) && !strings.ContainsAny(first+last, "*?/")
}

// splitRange writes a range that wraps around as two that do not.
func splitRange(field int, first, last string) string {
	bounds := cronBounds[field]
	if first[0] >= 'a' {
		return cronRange(first, bounds.highName) + "," + cronRange(bounds.lowName, last)
	}
	return cronRange(first, bounds.high) + "," + cronRange(bounds.low, last)
}

func cronRange(first, last string) string {
	if first == last {
		return first
	}
	return first + "-" + last
}
