package service

import (
	"regexp"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

// ParseSince reads the start of a period: an RFC 3339 time, or a date, which means the first
// instant of that day in UTC. Empty text gives the zero time. The name is for the refusal.
func ParseSince(name, text string) (time.Time, error) {
	return parseTime(name, text, 0)
}

// ParseUntil reads the end of a period, or the moment of a read of the past. It is ParseSince,
// except that a date means the last instant of that day.
func ParseUntil(name, text string) (time.Time, error) {
	return parseTime(name, text, 24*time.Hour-time.Microsecond)
}

var (
	spaceAfterDate = regexp.MustCompile(`^(\d{4}-\d\d-\d\d) `)
	// A plus sign that was not escaped in a URL arrives as a space.
	spaceForPlus = regexp.MustCompile(` (\d\d:\d\d)$`)
)

func parseTime(name, text string, intoDay time.Duration) (time.Time, error) {
	clean := strings.ToUpper(strings.TrimSpace(text))
	if clean == "" {
		return time.Time{}, nil
	}
	clean = spaceForPlus.ReplaceAllString(spaceAfterDate.ReplaceAllString(clean, "${1}T"), "+$1")
	moment, err := time.Parse(time.DateOnly, clean)
	if err == nil {
		moment = moment.Add(intoDay)
	} else if moment, err = time.Parse(time.RFC3339, clean); err != nil {
		return time.Time{}, rack.Errorf(rack.CodeBadRequest,
			"%s must be a date such as 2026-03-01 or an RFC 3339 time with its zone such as 2026-03-01T14:30:00Z, not %.40q", name, text)
	}
	// Nothing was recorded this early, and the zero time must keep meaning "not given".
	if epoch := time.Unix(0, 0); moment.Before(epoch) {
		moment = epoch
	}
	return moment.UTC(), nil
}
