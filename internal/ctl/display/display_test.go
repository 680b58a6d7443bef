package display_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

func drawn(draw func(*display.Printer)) string {
	var text strings.Builder
	draw(display.New(&text))
	return text.String()
}

func TestClean(t *testing.T) {
	require.Equal(t, `é 日本 \x1b]0;x\a \u009b \u202e \r\n\t \x7f `+"\ufffd", display.Clean("é 日本 \x1b]0;x\a \u009b \u202e \r\n\t \x7f \x9b"))
}

func TestRelative(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for span, want := range map[time.Duration]string{
		time.Second: "just now", -42 * time.Second: "42s ago", -90 * time.Minute: "1h ago", 72 * time.Hour: "in 3d", -1000 * time.Hour: "2026-01-27",
	} {
		require.Equal(t, want, display.Relative(now.Add(span), now))
	}
}

func TestSetCommandQuotesForTheShell(t *testing.T) {
	require.Equal(t, `rackctl params set -r prod a=10% 'b={"c":"it'\''s $HOME"}'`,
		display.SetCommand("prod", map[string]string{"a": "10%", "b": `{"c":"it's $HOME"}`}))
}

func TestAnUnmanagedValueDoesNotReadAsUnset(t *testing.T) {
	changes := []client.Change{{Param: "a", New: new("1"), WasUnmanaged: true}, {Param: "b", New: new("2")}}
	require.Regexp(t, `a +\(unmanaged\) -> 1\n +b +\(unset\) -> 2`, drawn(func(p *display.Printer) { p.Changes(changes) }))
}

func TestCost(t *testing.T) {
	plan := client.Plan{Steps: []client.Step{{}}, Cost: &client.Cost{UnknownTypes: []string{"m9z.large"}}}
	require.Contains(t, drawn(func(p *display.Printer) { p.Plan("prod", plan) }), "unknown: no price for m9z.large")
	plan.Cost = &client.Cost{Hourly: new(-0.0624), Monthly: new(-45.552)}
	require.Contains(t, drawn(func(p *display.Printer) { p.Plan("prod", plan) }), "-$0.0624 an hour, -$45.55 a month")
}

func TestProgressInAPipeShowsEachChangeOnce(t *testing.T) {
	require.Equal(t, "  a: 0/2 nodes drained (budget web allows none)\n  a: 2/2 nodes drained\n", drawn(func(p *display.Printer) {
		progress := p.Progress()
		stalled := client.Step{Kind: "drain_nodes", Target: "a", Status: client.StepStatusRunning, Detail: "budget web allows none", Progress: &client.Progress{Want: 2, Unit: "nodes drained"}}
		done := client.Step{Kind: "drain_nodes", Target: "a", Status: client.StepStatusDone, Progress: &client.Progress{Done: 2, Want: 2, Unit: "nodes drained"}}
		for _, step := range []client.Step{stalled, stalled, done, done} {
			progress.Show(client.Apply{Status: client.StatusRunning, Steps: []client.Step{step}}, time.Now())
		}
	}))
}

// oneFreeze draws a day in a zone with no cap, but for a freeze between two instants.
func oneFreeze(t *testing.T, zoneName, day, start, end string) string {
	zone, err := time.LoadLocation(zoneName)
	require.NoError(t, err)
	at := func(text string) time.Time {
		moment, err := time.Parse(time.RFC3339, text)
		require.NoError(t, err)
		return moment
	}
	from, err := time.ParseInLocation(time.DateOnly, day, zone)
	require.NoError(t, err)
	intervals := []client.Interval{
		{Start: from, End: at(start)}, {Start: at(start), End: at(end), Allowed: new(0), Budget: "the freeze"}, {Start: at(end), End: from.AddDate(0, 0, 1)},
	}
	return drawn(func(p *display.Printer) {
		p.Calendar(client.Calendar{TimeZone: zoneName, From: from, Pools: []client.PoolCalendar{{Pool: "workload", Nodes: 4, Reasons: []client.ReasonCalendar{
			{Reason: "Empty", Intervals: intervals}, {Reason: "Underutilized", Disabled: "the policy", Intervals: intervals}, {Reason: "Drifted", Intervals: intervals},
		}}}})
	})
}

func TestGrid(t *testing.T) {
	require.Equal(t, `Nodes that Karpenter may disrupt at once, by hour (Asia/Kolkata)

Pool workload (4 nodes): Empty, Drifted
         00 01 02 03 04 05 06 07 08 09 10 11 12 13 14 15 16 17 18 19 20 21 22 23
  Mon 05  *  *  *  *  *  *  *  ~  0  0  ~  *  *  *  *  *  *  *  *  *  *  *  *  *
       *  no cap: no budget is in force
       0  budget: the freeze
       ~  changes within the hour: Mon 07:30 to 0, Mon 10:30 to *

Pool workload (4 nodes): Underutilized
  never: the policy
`, oneFreeze(t, "Asia/Kolkata", "2026-01-05", "2026-01-05T02:00:00Z", "2026-01-05T05:00:00Z"))
}

func TestGridAcrossDaylightSavingChanges(t *testing.T) {
	spring := oneFreeze(t, "Europe/Berlin", "2026-03-29", "2026-03-29T00:00:00Z", "2026-03-29T03:00:00Z")
	require.Contains(t, spring, "  Sun 29  *  0     0  0"+strings.Repeat("  *", 19)+"\n")
	require.NotContains(t, spring, "~")

	autumn := oneFreeze(t, "Europe/Berlin", "2026-10-25", "2026-10-25T01:00:00Z", "2026-10-25T03:00:00Z")
	require.Contains(t, autumn, "  Sun 25  *  *  ~  0"+strings.Repeat("  *", 20)+"\n")
	require.Contains(t, autumn, "changes within the hour: Sun 02:00 to 0\n")
}

func TestProgressShortensSeveralTargets(t *testing.T) {
	step := client.Step{Target: "a,b,c", Status: client.StepStatusRunning, Progress: &client.Progress{Done: 1, Want: 6, Unit: "nodes removed"}}
	require.Equal(t, "  a and 2 more: 1/6 nodes removed\n", drawn(func(p *display.Printer) {
		p.Progress().Show(client.Apply{Steps: []client.Step{step}}, time.Now())
	}))
}
