package foresight

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/rack"
)

var monday = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)

func sized(n int) func(string) int { return func(string) int { return n } }

func poolWith(t testing.TB, name, disruption string) rack.Object {
	t.Helper()
	object := rack.Object{Kind: rack.KindNodePool, Name: name}
	require.NoError(t, json.Unmarshal([]byte(`{"template":{"spec":{}},"disruption":{`+disruption+`}}`), &object.Spec))
	return object
}

func weekOf(t testing.TB, budgets string, nodes int, from time.Time) Calendar {
	t.Helper()
	return Week([]rack.Object{poolWith(t, "p", `"consolidateAfter":"1m","budgets":[`+budgets+`]`)}, sized(nodes), from)
}

func lines(reason ReasonCalendar) (lines []string) {
	for _, i := range reason.Intervals {
		allowed := "any"
		if i.Allowed != nil {
			allowed = fmt.Sprint(*i.Allowed)
		}
		lines = append(lines, i.Start.Format("Mon 15:04 ")+allowed)
	}
	return lines
}

func TestWeekAcrossDaylightSaving(t *testing.T) {
	t.Parallel()
	newYork, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	const budgets = `{"nodes":"10%"},{"nodes":"0","schedule":"0 14 * * mon,fri","duration":"8h","reasons":["Drifted"]}`
	for from, want := range map[time.Time]struct {
		hours float64
		lines []string
	}{
		time.Date(2026, time.March, 6, 0, 0, 0, 0, newYork):    {167, []string{"Fri 00:00 2", "Fri 09:00 0", "Fri 17:00 2", "Mon 10:00 0", "Mon 18:00 2"}},
		time.Date(2026, time.October, 30, 0, 0, 0, 0, newYork): {169, []string{"Fri 00:00 2", "Fri 10:00 0", "Fri 18:00 2", "Mon 09:00 0", "Mon 17:00 2"}},
	} {
		calendar := weekOf(t, budgets, 11, from)
		require.Equal(t, "America/New_York", calendar.TimeZone)
		require.Equal(t, want.hours, calendar.Until.Sub(calendar.From).Hours())
		require.Equal(t, []string{"Fri 00:00 2"}, lines(calendar.Pools[0].Reasons[0]))
		drifted := calendar.Pools[0].Reasons[2]
		require.Equal(t, want.lines, lines(drifted))
		require.Equal(t, `nodes 0 for 8h from "0 14 * * mon,fri" (UTC), when Drifted`, drifted.Intervals[1].Budget)
		require.Contains(t, calendar.NotHeldBack[0], "expiry")
	}
}

func TestWeekIntervals(t *testing.T) {
	t.Parallel()
	for budgets, want := range map[string][]string{
		``:                           {"Mon 00:00 any"},
		`{"nodes":"0","reasons":[]}`: {"Mon 00:00 any"},
		`{"nodes":"25%","schedule":"0 2 * * tue","duration":"3h"}`:            {"Mon 00:00 any", "Tue 02:00 5", "Tue 05:00 any"},
		`{"nodes":"0","schedule":"0 22 * * sun","duration":"4h"}`:             {"Mon 00:00 0", "Mon 02:00 any", "Sun 22:00 0"},
		`{"nodes":"3","schedule":"* * * * *","duration":"1m"}`:                {"Mon 00:00 3"},
		`{"nodes":"0","schedule":"0 0 30 2 *","duration":"1h"}`:               {"Mon 00:00 0"},
		`{"nodes":"2","schedule":"@daily","duration":"1h"},{"nodes":"10%"}`:   {"Mon 00:00 2"},
		`{"nodes":"9"},{"nodes":"5","schedule":"0 6 * * 7","duration":"48h"}`: {"Mon 00:00 0"},
	} {
		require.Equal(t, want, lines(weekOf(t, budgets, 20, monday).Pools[0].Reasons[1]), budgets)
	}
}

func TestWeekDefaultsAndDisabledReasons(t *testing.T) {
	t.Parallel()
	calendar := Week([]rack.Object{
		poolWith(t, "empty", `"consolidationPolicy":"WhenEmpty","consolidateAfter":"1m"`),
		poolWith(t, "never", `"consolidateAfter":"Never"`),
	}, sized(30), monday)
	var disabled []string
	for _, p := range calendar.Pools {
		for _, reason := range p.Reasons {
			require.Equal(t, []string{"Mon 00:00 3"}, lines(reason))
			disabled = append(disabled, reason.Disabled)
		}
	}
	require.Equal(t, []string{"", "consolidationPolicy is WhenEmpty", "", "consolidateAfter is Never", "consolidateAfter is Never", ""}, disabled)
}

func TestWeekAgreesWithKarpenter(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 7))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	for range 300 {
		budgets := make([]string, 1+random.IntN(4))
		for i := range budgets {
			schedule := strings.Join([]string{
				pick("0", "*", "*/20", "7,59"), pick("*", "0", "9-17", "23"), pick("*", "*", "1", "28-31"), pick("*", "*", "*", "2", "1-6"), pick("*", "1-5", "sun"),
			}, " ")
			budgets[i] = fmt.Sprintf(`{"nodes":%q,"schedule":%q,"duration":%q%s}`, pick("0", "1", "5", "15%", "100%"),
				pick(schedule, schedule, schedule, "@weekly", "0 0 31 4 *"), pick("0m", "1m", "45m", "10h", "30h30m", "700h"),
				pick("", `,"reasons":["Empty"]`, `,"reasons":["Drifted","Underutilized"]`))
		}
		text, nodes := strings.Join(budgets, ","), random.IntN(40)
		from := monday.Add(time.Duration(random.Int64N(int64(400 * day))))
		var oracle karpv1.NodePool
		require.NoError(t, json.Unmarshal([]byte("["+text+"]"), &oracle.Spec.Disruption.Budgets))

		calendar := weekOf(t, text, nodes, from)
		for _, reason := range calendar.Pools[0].Reasons {
			reached := from
			for n, i := range reason.Intervals {
				require.True(t, i.Start.Equal(reached) && i.End.After(i.Start), text)
				if reached = i.End; n > 10 && n < len(reason.Intervals)-10 {
					continue
				}
				want := math.MaxInt32
				if i.Allowed != nil {
					want = *i.Allowed
				}
				for _, at := range []time.Time{i.Start, i.End.Add(-1), i.Start.Add(time.Duration(random.Int64N(int64(i.End.Sub(i.Start)))))} {
					require.Equal(t, want, oracle.MustGetAllowedDisruptions(instant{at: at}, nodes, karpv1.DisruptionReason(reason.Reason)), "%s at %s", text, at)
				}
			}
			require.True(t, reached.Equal(calendar.Until))
		}
	}
}

func BenchmarkWeek(b *testing.B) {
	var entries []string
	for i := range 49 {
		entries = append(entries, fmt.Sprintf(`{"name":"p%d"}`, i))
	}
	in := given(b, pools(strings.Join(entries, ",")), budgets(`{"nodes":"10%"},{"nodes":"1","schedule":"*/2 * * * *","duration":"1m"},`+freeze))
	b.Run("50 pools, one with a window every other minute", func(b *testing.B) {
		for b.Loop() {
			Week(in.Objects, sized(100), monday)
		}
	})
	for name, schedule := range map[string]func(pool, budget int) string{
		"daily windows": func(pool, budget int) string { return fmt.Sprintf("%d %d * * 1-5", pool, budget%24) },
		"every minute":  func(int, int) string { return "* * * * *" },
	} {
		var objects []rack.Object
		for pool := range 50 {
			budgets := make([]string, 50)
			for i := range budgets {
				budgets[i] = fmt.Sprintf(`{"nodes":"%d","schedule":%q,"duration":"%dh"}`, i, schedule(pool, i), 1+i%4)
			}
			objects = append(objects, poolWith(b, fmt.Sprint("p", pool), `"consolidateAfter":"1m","budgets":[`+strings.Join(budgets, ",")+`]`))
		}
		b.Run("50 pools of 50 budgets, "+name, func(b *testing.B) {
			for b.Loop() {
				Week(objects, sized(100), monday)
			}
		})
	}
}
