// Package bench measures rackd's speed, each figure beside its baseline. `make bench` runs it
// against bin/rackd; -short shrinks every benchmark, to check the harness. It has no tests.
package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// A figure is one row of the table that a run ends with.
type figure struct {
	name, measured, baseline, target string
	holds                            bool
}

var figures []figure

func report(f figure) { figures = append(figures, f) }

// TestMain prints the table, and fails the run if a figure misses its target.
func TestMain(m *testing.M) {
	flag.Parse()
	before := load()
	code := m.Run()
	if len(figures) > 0 {
		fmt.Printf("\n%d cores, %s; load average %s before and %s after\n\n", runtime.NumCPU(), runtime.Version(), before, load())
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "FIGURE\tMEASURED\tBASELINE\tTARGET\t")
		for _, f := range figures {
			verdict := "ok"
			if !f.holds {
				verdict, code = "MISSED", 1
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", f.name, f.measured, cmp.Or(f.baseline, "-"), f.target, verdict)
		}
		table.Flush()
	}
	os.Exit(code)
}

func load() string {
	averages, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return "unknown"
	}
	return strings.Fields(string(averages))[0]
}

// size is the full size, or the small one under -short.
func size[T any](full, small T) T {
	if testing.Short() {
		return small
	}
	return full
}

func median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

// spread gives the median and the range.
func spread(samples []time.Duration) string {
	return fmt.Sprintf("%s (%.2f to %.2f)", seconds(median(samples)), slices.Min(samples).Seconds(), slices.Max(samples).Seconds())
}

// noLonger reports that the first samples take no longer than the second. A tenth is allowed for
// where in its poll an apply happens to be when its nodes join.
func noLonger(name string, measured, baseline []time.Duration) {
	report(figure{name, spread(measured), spread(baseline), "median at most 1.1 x", median(measured) <= median(baseline)*11/10})
}
