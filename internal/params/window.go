package params

import (
	"regexp"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/wording"
)

// A window opens at most once a day, or by the hour, so that one duration suits all its openings.
// Package karpenter checks the weekdays, with the controller's own parser.
var (
	windowOpening = regexp.MustCompile(`^(@hourly|@daily|@midnight|@weekly|[0-5]?\d ([01]?\d|2[0-3]) \* \* \S{1,100})$`)
	oneWeekday    = regexp.MustCompile(` [A-Za-z0-9]+$`)
	windowLength  = regexp.MustCompile(`^(\d+h(\d+m)?|\d+m)$`)
)

func windowSchedule() syntax[string] {
	return syntax[string]{kind: TypeString, decode: verbatim, parse: func(text string) (string, []problem) {
		canonical := strings.Join(strings.Fields(text), " ")
		if !windowOpening.MatchString(canonical) {
			return refuse(`must be a schedule in UTC with one minute, one hour, and * for the day and the month, such as "0 9 * * MON-FRI", `+
				"or @hourly, @daily, @midnight or @weekly, not %s (the budgets of a nodePool override take any schedule)", wording.Quote(text))
		}
		return canonical, nil
	}}
}

func windowDuration() syntax[string] {
	return syntax[string]{kind: TypeDuration, decode: verbatim, parse: func(text string) (string, []problem) {
		canonical := foldUnits(text)
		if d, err := time.ParseDuration(canonical); err != nil || d <= 0 || !windowLength.MatchString(canonical) {
			return refuse("must be a positive duration in hours and minutes such as 8h30m, not %s%s", wording.Quote(text), DurationHint(text))
		}
		return canonical, nil
	}}
}

// windowGap is the time between two openings of a window, taking a list of weekdays to have neighbours in it.
func windowGap(schedule string) time.Duration {
	switch {
	case schedule == "@hourly":
		return time.Hour
	case schedule == "@weekly" || oneWeekday.MatchString(schedule):
		return 7 * 24 * time.Hour
	}
	return 24 * time.Hour
}
