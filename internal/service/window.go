package service

import (
	"strings"
	"time"

	"github.com/rackd/rackd/internal/dates"
)

// proposalLifetime is the longest that a proposal stays open.
const proposalLifetime = 30 * 24 * time.Hour

// Window is when a change may start, as typed. In the zero Window it may start at once, and for proposalLifetime.
type Window struct {
	NotBefore, NotAfter string
	TimeZone            string // of those two, unless they have an offset
}

// Given reports whether the window has either bound.
func (w Window) Given() bool { return strings.TrimSpace(w.NotBefore+w.NotAfter) != "" }

// parse gives the zero time for an open start.
func (w Window) parse(now time.Time) (notBefore, notAfter time.Time, err error) {
	// A client's clock may be a little behind, but an hour that has passed is more likely meant in another zone.
	const slack = 5 * time.Minute
	var wrong problems
	zone, latest := wrong.readZone(w.TimeZone), now.Add(proposalLifetime)
	if len(wrong) > 0 {
		return notBefore, notAfter, wrong.err()
	}
	notBefore, notAfter = wrong.readTime("not_before", w.NotBefore, zone, false), wrong.readTime("not_after", w.NotAfter, zone, true)
	switch {
	case notBefore.IsZero():
	case notBefore.Before(now.Add(-slack)):
		wrong.add("not_before", "is %s, which has passed: check its time zone, or leave it out to start as soon as possible", notBefore.Format(time.RFC3339))
	case !notBefore.Before(latest):
		wrong.add("not_before", "must be within 30 days")
	}
	switch {
	case notAfter.IsZero():
		notAfter = latest
	case !notAfter.After(now) || !notAfter.After(notBefore):
		wrong.add("not_after", "must be in the future, and later than not_before")
	case notAfter.After(latest.Add(slack)):
		wrong.add("not_after", "must be within 30 days")
	}
	return notBefore.UTC().Truncate(time.Microsecond), notAfter.UTC().Truncate(time.Microsecond), wrong.err()
}

// readZone gives nil for empty text.
func (p *problems) readZone(typed string) *time.Location {
	if strings.TrimSpace(typed) == "" {
		return nil
	}
	zone, err := dates.Zone(typed)
	if err != nil {
		p.add("time_zone", "%v", err)
	}
	return zone
}

// readTime gives the zero time for empty text. See dates.Appointment for the rest.
func (p *problems) readTime(field, typed string, zone *time.Location, wholeDay bool) time.Time {
	if strings.TrimSpace(typed) == "" {
		return time.Time{}
	}
	moment, err := dates.Appointment(typed, zone, wholeDay)
	if err != nil {
		p.add(field, "%v", err)
	} else if moment.Before(time.Unix(0, 0)) { // and so could be taken for the zero time
		p.add(field, "is too long ago")
	}
	return moment
}
