package dates

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAppointments(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		typed, zone string
		wholeDay    bool
		want        string // the time in UTC, or a part of the error
	}{
		{"2026-12-24T18:00:00+01:00", "Asia/Tokyo", false, "2026-12-24T17:00:00Z"},
		{" 2026-12-24t18:00z", "", false, "2026-12-24T18:00:00Z"},
		{"2026-12-24  18:00", "europe/berlin", true, "2026-12-24T17:00:00Z"},
		{"2026-12-24 18:00:30", "Asia/Kathmandu", false, "2026-12-24T12:15:30Z"},
		{"2026-12-24", "", false, "2026-12-24T00:00:00Z"},
		{"2026-12-24", "America/New York", true, "2026-12-25T05:00:00Z"},
		{"2026-09-06", "America/Santiago", false, "2026-09-06T04:00:00Z"},
		{"2026-12-24 18:00", "", false, "has no time zone"},
		{"2026-03-29 02:30", "Europe/Berlin", false, "which the clocks of Europe/Berlin skip"},
		{"2026-10-25 02:30", "Europe/Berlin", false, "show twice: write 2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00"},
		{"24/12/2026", "", false, "must be a date such as"},
	} {
		var zone *time.Location
		if test.zone != "" {
			var err error
			zone, err = Zone(test.zone)
			require.NoError(t, err)
		}
		if moment, err := Appointment(test.typed, zone, test.wholeDay); err != nil {
			require.ErrorContains(t, err, test.want)
		} else {
			require.Equal(t, test.want, moment.UTC().Format(time.RFC3339))
		}
	}
}

func TestSpans(t *testing.T) {
	t.Parallel()
	for typed, hours := range map[string]float64{"63h": 63, "2d15h": 63, "2D 15H": 63, "7d": 168, "90m": 1.5, "0": 0} {
		span, ok := Span(typed)
		require.True(t, ok, typed)
		require.InDelta(t, hours, span.Hours(), 0, typed)
	}
	for _, typed := range []string{"", "5", "-1h", "1.5d", "d", "2026-03-01", "9999d2562047h"} {
		_, ok := Span(typed)
		require.False(t, ok, typed)
	}
}
