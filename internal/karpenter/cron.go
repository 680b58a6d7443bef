package karpenter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/wording"
)

// readable asks Karpenter's own budget parser. Its @every is ruled out by the CRD.
func readable(schedule string) bool {
	_, err := (&karpv1.Budget{Schedule: &schedule}).IsActive(clock.RealClock{})
	return err == nil && !strings.HasPrefix(schedule, "@every")
}

// scheduleFault refuses a schedule that the API server would store and Karpenter could not read.
// One such budget stops all of a pool's voluntary disruption, at all times.
func scheduleFault(schedule string) string {
	if readable(schedule) {
		return ""
	}
	mended, causes := mendSchedule(schedule)
	if len(causes) == 0 {
		causes = []string{"it takes a macro such as @daily, or five fields: minute 0-59, hour 0-23, day 1-31, month 1-12 and weekday 0-6"}
	}
	text := "is " + wording.Quote(schedule) + ", which Karpenter cannot read: " + strings.Join(causes, ", and ")
	if readable(mended) {
		text += " (did you mean " + wording.Quote(mended) + "?)"
	}
	return text
}

// A cronField is the range of one of the five fields, with the names of its values if it has any.
type cronField struct {
	low, high int
	names     []string
}

var cronFields = [5]cronField{
	{low: 0, high: 59},
	{low: 0, high: 23},
	{low: 1, high: 31},
	{1, 12, strings.Fields("january february march april may june july august september october november december")},
	{0, 6, strings.Fields("sunday monday tuesday wednesday thursday friday saturday")},
}

var (
	zonePrefix = regexp.MustCompile(`^(?i:(?:CRON_)?TZ)=\S*`)
	cronYear   = regexp.MustCompile(`^\d{4}`)
)

var (
	typographicDashes = strings.NewReplacer("\u2013", "-", "\u2014", "-", "\u2212", "-")
	spacedSeparator   = regexp.MustCompile(`\s*([,-])\s*`)
)

// mendSchedule rewrites what other cron dialects allow into Karpenter's, and says what it changed.
func mendSchedule(schedule string) (mended string, causes []string) {
	note := func(cause string) {
		if !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	if plain := typographicDashes.Replace(schedule); plain != schedule {
		schedule = plain
		note("a range takes a plain hyphen")
	}
	if joined := spacedSeparator.ReplaceAllString(schedule, "$1"); joined != schedule {
		schedule = joined
		note("a space ends a field, so lists and ranges take none")
	}
	parts := strings.Fields(schedule)
	if len(parts) > 0 && zonePrefix.MatchString(parts[0]) {
		parts = parts[1:]
		note("schedules are always in UTC, so drop the zone and shift the hours to UTC")
	}
	// With six fields, EventBridge ends in a year and Quartz begins with seconds.
	if n := len(parts); n == 7 || n == 6 && (cronYear.MatchString(parts[5]) || parts[5] == "*" && parts[4] != "*") {
		parts = parts[:n-1]
		note("there is no field for the year")
	}
	if len(parts) == 6 {
		parts = parts[1:]
		note("there is no field for seconds")
	}
	if len(parts) != len(cronFields) {
		return strings.ToLower(strings.Join(parts, " ")), causes
	}
	for i, field := range cronFields {
		terms := strings.Split(parts[i], ",")
		for j, term := range terms {
			terms[j] = field.mend(term, note)
		}
		parts[i] = strings.Join(terms, ",")
	}
	return strings.Join(parts, " "), causes
}

// mend rewrites one value or range. It leaves alone what it does not understand, such as a step.
func (f cronField) mend(term string, note func(cause string)) string {
	first, last, isRange := strings.Cut(term, "-")
	if !isRange {
		last = first
	}
	from, fromOK := f.read(first, note)
	to, toOK := f.read(last, note)
	if !fromOK || !toOK {
		return term
	}
	_, notNumber := strconv.Atoi(first)
	span := func(from, to int) string {
		if from == to {
			return f.write(from, notNumber != nil)
		}
		return f.write(from, notNumber != nil) + "-" + f.write(to, notNumber != nil)
	}
	switch {
	case from == 0 && to == 0 && last == "7" && first != last: // Sunday to Sunday
		return span(f.low, f.high)
	case from <= to:
		return span(from, to)
	case last != "7" || to != 0:
		note("a range cannot wrap around")
	}
	return span(from, f.high) + "," + span(f.low, to)
}

func (f cronField) read(text string, note func(cause string)) (int, bool) {
	if n, err := strconv.Atoi(text); err == nil {
		if n == 7 && f.high == 6 {
			note("Sunday is 0, not 7")
			return 0, true
		}
		return n, f.low <= n && n <= f.high
	}
	i := slices.IndexFunc(f.names, func(name string) bool { return len(text) >= 3 && strings.HasPrefix(name, strings.ToLower(text)) })
	if i >= 0 && len(text) > 3 {
		note("names have three letters")
	}
	return f.low + i, i >= 0
}

func (f cronField) write(n int, named bool) string {
	if named {
		return f.names[n-f.low][:3]
	}
	return strconv.Itoa(n)
}
