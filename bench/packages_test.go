package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// inPackage runs a package's own benchmarks. For each case, by its name within the benchmark, it
// gives the metric with that unit.
func inPackage(b *testing.B, dir, benchmark, unit string) map[string]float64 {
	out, err := exec.CommandContext(b.Context(), "go", "test", "../internal/"+dir, "-run", "^$",
		"-bench", "^"+benchmark+"$", "-benchtime", size("1s", "3x"), "-timeout", patience.String()).CombinedOutput()
	require.NoError(b, err, "%s", out)
	fmt.Printf("%s", out)
	results := map[string]float64{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		if at := slices.Index(fields, unit); at > 0 {
			name := strings.TrimSuffix(strings.TrimPrefix(fields[0], benchmark+"/"), fmt.Sprint("-", runtime.GOMAXPROCS(0)))
			results[name], err = strconv.ParseFloat(fields[at-1], 64)
			require.NoError(b, err)
		}
	}
	require.NotEmpty(b, results)
	return results
}

// worst is the case with the highest result.
func worst(results map[string]float64) (name string, result float64) {
	name = slices.MaxFunc(slices.Collect(maps.Keys(results)), func(x, y string) int { return cmp.Compare(results[x], results[y]) })
	return name, results[name]
}

func reportSlowest(what string, nanoseconds map[string]float64, milliseconds float64) {
	name, took := worst(nanoseconds)
	report(figure{what + ", slowest case", fmt.Sprintf("%.1f ms (%s)", took/1e6, name), "", fmt.Sprintf("under %.0f ms", milliseconds), took/1e6 < milliseconds})
}

func BenchmarkValidation(b *testing.B) {
	took := inPackage(b, "karpenter", "BenchmarkValidate", "ns/op")
	reportSlowest("Validating the largest values", took, 300)
	for _, c := range []struct {
		what      string
		few, many float64
	}{{"overlays", 25, 100}, {"pools", 12, 50}} {
		each := func(n float64) float64 { return took[fmt.Sprint(c.what, "=", n)] / n / 1e6 }
		report(figure{fmt.Sprintf("  each of %.0f %s", c.many, c.what), fmt.Sprintf("%.3f ms", each(c.many)),
			fmt.Sprintf("each of %.0f: %.3f ms", c.few, each(c.few)), "linear: at most 1.25 x", each(c.many) <= 1.25*each(c.few)})
	}
}

func BenchmarkHistory(b *testing.B) {
	name, ratio := worst(inPackage(b, "store", "BenchmarkHistory", "ratio"))
	report(figure{"History at 1,000,000 rows, worst case", fmt.Sprintf("%.2f x (%s)", ratio, name), "at 100,000", "at most 1.5 x", ratio <= 1.5})
}

func BenchmarkForesight(b *testing.B) {
	placing := inPackage(b, "karpenter/foresight", "BenchmarkPlace", "ns/op")
	delete(placing, "first_use_of_the_types") // the target is for types that are cached
	reportSlowest("Placement over 1,000 types and 50 pools", placing, 50)
	reportSlowest("A week's calendar", inPackage(b, "karpenter/foresight", "BenchmarkWeek", "ns/op"), 50)
}
