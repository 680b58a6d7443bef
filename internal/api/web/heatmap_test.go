package web

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/karpenter/foresight"
)

func TestAHeatMapFollowsTheClock(t *testing.T) {
	t.Parallel()
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	at := func(day, hour, minute int) time.Time {
		return time.Date(2026, time.March, day, hour, minute, 0, 0, berlin).UTC()
	}

	m := heatMapOf(foresight.ReasonCalendar{Intervals: []foresight.Interval{
		{Start: at(28, 0, 0), End: at(28, 9, 50), Allowed: new(0)},
		{Start: at(28, 9, 50), End: at(29, 12, 0), Allowed: new(2)},
		{Start: at(29, 12, 0), End: at(30, 0, 0)},
	}}, 8, berlin)

	var days [][]string
	for _, day := range m.Days {
		var runs []string
		for _, run := range day.Runs {
			runs = append(runs, run.Shade+" "+run.Mark()+" "+run.Words())
		}
		days = append(days, runs)
	}
	require.Equal(t, [][]string{
		{"none 0 00:00 to 09:00: 0 nodes", "mixed ~ 09:00 to 10:00: from 0 to 2 nodes", "few 2 10:00 to 24:00: 2 nodes"},
		{ // the clocks go forward
			"few 2 00:00 to 02:00: 2 nodes", "gap  02:00 to 03:00: not part of this week",
			"few 2 03:00 to 12:00: 2 nodes", "all ∞ 12:00 to 24:00: any number of nodes",
		},
	}, days)
}
