package dates

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // a container image may have no zone files
)

var zoneWord = regexp.MustCompile(`[a-z]+`)

// Zone finds an IANA time zone. It ignores letter case in names of the usual forms, and accepts spaces for
// underscores. Empty text is UTC. Its error continues a sentence that begins with the field's name.
func Zone(typed string) (*time.Location, error) {
	name := strings.ReplaceAll(strings.TrimSpace(typed), " ", "_")
	titled := zoneWord.ReplaceAllStringFunc(strings.ToLower(name), func(word string) string { return strings.ToUpper(word[:1]) + word[1:] })
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil && zone != time.Local { // the server's own zone means nothing to a client
			return zone, nil
		}
	}
	return nil, fmt.Errorf("must be an IANA time zone such as Europe/Berlin or UTC, not %.40q", typed)
}

// Clock is what the clocks of t's zone show at t, as a time in UTC. Such readings can be added to and
// compared with no regard to daylight saving.
func Clock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// FurthestClock is the latest reading that the clocks have shown by t. It is Clock, except in an hour that they repeat.
func FurthestClock(t time.Time) time.Time {
	if change, _ := t.ZoneBounds(); !change.IsZero() {
		if before := Clock(change.Add(-time.Nanosecond)); before.After(Clock(t)) {
			return before
		}
	}
	return Clock(t)
}

// WhenClockReaches is the first instant, from the given one on, at which its zone's clocks show the reading or a later one.
func WhenClockReaches(from, reading time.Time) time.Time {
	for Clock(from).Before(reading) {
		then := from.Add(reading.Sub(Clock(from)))
		_, change := from.ZoneBounds()
		if !change.After(from) || then.Before(change) {
			return then
		}
		from = change
	}
	return from
}

// Appointment reads a time at which something is to happen: RFC 3339, or else a date or a date and a time
// in zone, which may be nil. A date is the start of that day, or with wholeDay of the next one, in UTC
// for want of a zone. Its error continues a sentence that begins with the field's name.
func Appointment(typed string, zone *time.Location, wholeDay bool) (time.Time, error) {
	text := strings.Join(strings.Fields(strings.ToUpper(typed)), "T")
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, nil
		}
	}
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		if wholeDay {
			date = date.AddDate(0, 0, 1)
		}
		if zone == nil {
			return date, nil
		}
		return DayStart(date, 0, zone), nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if reading, err := time.Parse(layout, text); err == nil {
			return onlyInstant(reading, zone)
		}
	}
	return time.Time{}, fmt.Errorf(`must be a date such as 2026-12-24, or a time such as "2026-12-24 18:00" or 2026-12-24T18:00:00+01:00, not %.40q`, typed)
}

// onlyInstant is the one instant at which the zone's clocks show the reading.
func onlyInstant(reading time.Time, zone *time.Location) (time.Time, error) {
	const layout, day = "2006-01-02 15:04", 24 * time.Hour
	if zone == nil {
		return time.Time{}, fmt.Errorf("has no time zone: name one, or add an offset, as in %s", reading.Format(time.RFC3339))
	}
	var found []time.Time
	for _, near := range []time.Time{reading.Add(-day), reading.Add(day)} {
		_, offset := near.In(zone).Zone()
		moment := reading.Add(-time.Duration(offset) * time.Second).In(zone)
		if Clock(moment).Equal(reading) && (found == nil || !found[0].Equal(moment)) {
			found = append(found, moment)
		}
	}
	switch len(found) {
	case 0:
		return time.Time{}, fmt.Errorf("is %s, which the clocks of %s skip: choose another time", reading.Format(layout), zone)
	case 1:
		return found[0], nil
	}
	return time.Time{}, fmt.Errorf("is %s, which the clocks of %s show twice: write %s or %s",
		reading.Format(layout), zone, found[0].Format(time.RFC3339), found[1].Format(time.RFC3339))
}
