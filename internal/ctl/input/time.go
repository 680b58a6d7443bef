package input

import (
	"fmt"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/dates"
)

// Edge picks an instant out of the day, minute or second that a time names.
type Edge bool

// The two edges.
const (
	First Edge = false
	Last  Edge = true
)

// Past reads a time: RFC 3339, a date or a time in now's location, or a span before now such as 2h or 7d.
func Past(text string, edge Edge, now time.Time) (time.Time, error) {
	if span, ok := parseSpan(strings.TrimSuffix(strings.TrimSpace(text), " ago")); ok {
		return now.Add(-span), nil
	}
	return parseMoment(text, edge, now.Location())
}

// Future is Past for the end of something, where a span counts forward from now.
func Future(text string, now time.Time) (time.Time, error) {
	if span, ok := parseSpan(strings.TrimSpace(text)); ok {
		return now.Add(span), nil
	}
	return parseMoment(text, Last, now.Location())
}

func parseSpan(text string) (time.Duration, bool) {
	span, ok := dates.Span(text)
	return span, ok && (span > 0 || text == "0d")
}

func parseMoment(text string, edge Edge, zone *time.Location) (time.Time, error) {
	clean := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	if moment, err := time.Parse(time.RFC3339, clean); err == nil {
		return moment, nil
	}
	if date, err := time.Parse(time.DateOnly, clean); err == nil {
		if edge == Last {
			return dates.DayStart(date, 1, zone).Add(-time.Microsecond), nil
		}
		return dates.DayStart(date, 0, zone), nil
	}
	for layout, length := range map[string]time.Duration{"2006-01-02T15:04": time.Minute, "2006-01-02T15:04:05": time.Second} {
		if moment, err := time.ParseInLocation(layout, clean, zone); err == nil {
			if edge == Last {
				moment = moment.Add(length - time.Microsecond)
			}
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf(`%.40q is not a time; write 2026-03-01, "2026-03-01 14:30", 2026-03-01T14:30:00Z, or a span such as 2h or 7d`, text)
}
