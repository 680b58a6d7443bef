// Package dates has the calendar arithmetic that the server and rackctl share.
package dates

import "time"

// DayStart is the first instant in zone of the day that comes some days after date's own. Where
// daylight saving skips midnight, as in Santiago and Havana, that is the moment of the change.
func DayStart(date time.Time, days int, zone *time.Location) time.Time {
	year, month, day := date.Date()
	start := time.Date(year, month, day+days, 0, 0, 0, 0, zone)
	if start.Day() != time.Date(year, month, day+days, 0, 0, 0, 0, time.UTC).Day() {
		_, start = start.ZoneBounds()
	}
	return start
}
