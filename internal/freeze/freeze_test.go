package freeze_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/rack"
)

func at(t *testing.T, text string) time.Time {
	moment, err := time.Parse("2006-01-02 15:04Z07:00", text)
	require.NoError(t, err)
	return moment
}

func recurring(schedule string, duration time.Duration, zone string) rack.Freeze {
	return rack.Freeze{Name: "recurring", Reason: "why", Schedule: schedule, Duration: duration, TimeZone: zone}
}

func TestWhenAHoldEnds(t *testing.T) {
	t.Parallel()
	weekend := recurring("0 17 * * fri", 63*time.Hour, "Europe/Berlin")
	holidays := rack.Freeze{Name: "holidays", Selector: "env=prod,tier!=edge", From: at(t, "2026-12-21 00:00Z"), Until: at(t, "2026-12-26 00:00Z")}
	for _, test := range []struct {
		name    string
		freezes []rack.Freeze
		at, end string // end is empty if there is no hold
	}{
		{"just before", []rack.Freeze{weekend}, "2026-01-09 16:59+01:00", ""},
		{"at its start", []rack.Freeze{weekend}, "2026-01-09 17:00+01:00", "2026-01-12 08:00+01:00"},
		{"at its end", []rack.Freeze{weekend}, "2026-01-12 08:00+01:00", ""},
		{"when the clocks go forward", []rack.Freeze{weekend}, "2026-03-28 12:00+01:00", "2026-03-30 08:00+02:00"},
		{"when they go back", []rack.Freeze{weekend}, "2026-10-24 12:00+02:00", "2026-10-26 08:00+01:00"},
		{"from an hour that is skipped", []rack.Freeze{recurring("30 2 * * *", 2*time.Hour, "Europe/Berlin")}, "2026-03-29 03:00+02:00", "2026-03-29 04:30+02:00"},
		{"to an hour that is skipped", []rack.Freeze{recurring("0 22 * * *", 270*time.Minute, "Europe/Berlin")}, "2026-03-28 23:00+01:00", "2026-03-29 03:00+02:00"},
		{"from a midnight that is skipped", []rack.Freeze{recurring("0 0 * * sun", 24*time.Hour, "America/Santiago")}, "2026-09-06 12:00-03:00", "2026-09-07 00:00-03:00"},
		{"in an hour that is repeated", []rack.Freeze{recurring("30 2 * * *", 6*time.Hour, "Europe/Berlin")}, "2026-10-25 02:10+01:00", "2026-10-25 08:30+01:00"},
		{"after an end that is repeated", []rack.Freeze{recurring("0 22 * * *", 270*time.Minute, "Europe/Berlin")}, "2026-10-25 02:10+01:00", ""},
		{"one after another", []rack.Freeze{weekend, holidays}, "2026-12-19 12:00Z", "2026-12-28 08:00+01:00"},
		{"windows that touch", []rack.Freeze{recurring("* 9-16 * * *", time.Minute, "UTC")}, "2026-01-05 09:30Z", "2026-01-05 17:00Z"},
	} {
		hold := freeze.On(test.freezes, map[string]string{"env": "prod"}, at(t, test.at))
		require.Equal(t, test.end != "", hold.Frozen(), test.name)
		if hold.Frozen() {
			require.WithinDuration(t, at(t, test.end), hold.Until, 0, test.name)
		}
	}

	for _, labels := range []map[string]string{nil, {"env": "staging"}, {"env": "prod", "tier": "edge"}} {
		require.False(t, freeze.On([]rack.Freeze{holidays}, labels, holidays.From).Frozen())
	}
	require.Equal(t, "frozen until Mon 2026-01-12 08:00 CET by recurring (why)", freeze.On([]rack.Freeze{weekend}, nil, at(t, "2026-01-10 00:00Z")).String())
	require.Contains(t, freeze.On([]rack.Freeze{recurring("0 * * * *", time.Hour, "UTC")}, nil, holidays.From).String(), "with no end in sight")
}

// The reference knows no cron: it walks back over the zone's clock, a quarter of an hour at a time.
func TestADailyFreezeFollowsTheClocksOfItsZone(t *testing.T) {
	t.Parallel()
	const step = 15 * time.Minute
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		zone, err := time.LoadLocation([]string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "America/New_York"}[random.IntN(4)])
		require.NoError(t, err)
		begins, lasts := time.Duration(random.IntN(96))*step, time.Duration(1+random.IntN(80))*step
		f := recurring(fmt.Sprintf("%d %d * * *", begins/time.Minute%60, begins/time.Hour), lasts, zone.String())
		inForce := func(moment time.Time) bool {
			hour, minute, _ := moment.In(zone).Clock()
			return (time.Duration(hour)*time.Hour+time.Duration(minute)*time.Minute-begins+24*time.Hour)%(24*time.Hour) < lasts
		}
		_, change := time.Date(2026, time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, zone).ZoneBounds()
		now := change.Add(time.Duration(random.IntN(192)-96) * step)

		hold := freeze.On([]rack.Freeze{f}, nil, now)
		require.Equal(t, inForce(now), hold.Frozen(), "%+v at %s", f, now)
		if hold.Frozen() {
			require.True(t, hold.Until.After(now) && !inForce(hold.Until), "%+v at %s ends at %s", f, now, hold.Until)
		}
	}
}

func TestSchedulesThatCannotWork(t *testing.T) {
	t.Parallel()
	for _, schedule := range []string{"", "0 17 * *", "0 0 30 2 *", "@every 1h", "TZ=Asia/Tokyo 0 17 * * *", "61 * * * *"} {
		require.Error(t, freeze.CheckSchedule(schedule, time.Now()), schedule)
	}
	require.NoError(t, freeze.CheckSchedule("0 0 24 DEC *", time.Now()))
}
