package web

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEveryInstantIsUnderOneDay(t *testing.T) {
	for _, name := range []string{"America/Santiago", "America/Havana", "Europe/Berlin", "Asia/Beirut"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		for day := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() == 2026; day = day.AddDate(0, 0, 1) {
			date := day.Format(time.DateOnly)
			f, err := historyFilter(url.Values{"since": {date}, "until": {date}}, zone)
			require.NoError(t, err)
			on := func(instant time.Time) bool { return instant.In(zone).Format(time.DateOnly) == date }
			require.Equal(t, []bool{false, true, true, false},
				[]bool{on(f.Since.Add(-time.Microsecond)), on(f.Since), on(f.Until), on(f.Until.Add(time.Microsecond))}, "%s in %s", date, name)
		}
	}
}
