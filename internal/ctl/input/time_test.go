package input_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/ctl/input"
)

func TestTimes(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for _, c := range []struct {
		text string
		edge input.Edge
		want string
	}{
		{"2026-03-01", input.First, "2026-02-28T23:00:00Z"},
		{"2026-03-01", input.Last, "2026-03-01T22:59:59.999999Z"},
		{" 2026-03-01 14:30 ", input.Last, "2026-03-01T13:30:59.999999Z"},
		{"2026-03-01T14:30:05", input.Last, "2026-03-01T13:30:05.999999Z"},
		{"2026-03-01 14:30:05z", input.Last, "2026-03-01T14:30:05Z"},
		{"90m", input.First, "2026-03-10T09:30:00Z"},
		{"7d ago", input.Last, "2026-03-03T11:00:00Z"},
	} {
		got, err := input.Past(c.text, c.edge, now)
		require.NoError(t, err)
		require.Equal(t, c.want, got.UTC().Format(time.RFC3339Nano), c.text)
	}
	for _, text := range []string{"", "03/04/2026", "2026-02-30", "7", "0", "-2h", "14:30"} {
		_, err := input.Past(text, input.First, now)
		require.ErrorContains(t, err, "is not a time", text)
	}
	end, err := input.Future("2d", now)
	require.NoError(t, err)
	require.Equal(t, now.Add(48*time.Hour), end)
}

func TestDaysMeetWhereTheClockSkipsMidnight(t *testing.T) {
	t.Parallel()
	santiago, err := time.LoadLocation("America/Santiago")
	require.NoError(t, err)
	end, err := input.Past("2027-09-04", input.Last, time.Now().In(santiago))
	require.NoError(t, err)
	start, err := input.Past("2027-09-05", input.First, time.Now().In(santiago))
	require.NoError(t, err)
	require.Equal(t, "2027-09-05T01:00:00-03:00", start.Format(time.RFC3339))
	require.Equal(t, time.Microsecond, start.Sub(end))
}
