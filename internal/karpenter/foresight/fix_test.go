package foresight

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/ptr"
)

const holidays = `{"nodes":0,"schedule":"0 0 24 12 *","duration":"240h"}`

// requireNoLooser fails if after allows more than before at some time of a week that the holidays begin in.
func requireNoLooser(t *testing.T, before, after Input, nodes int, about string) {
	t.Helper()
	from := time.Date(2026, time.December, 21, 0, 0, 0, 0, time.UTC)
	size := func(string) int { return nodes }
	now := Week(after.Objects, size, from).Pools
	for p, pool := range Week(before.Objects, size, from).Pools {
		for r, was := range pool.Reasons {
			is := now[p].Reasons[r]
			require.False(t, was.Disabled != "" && is.Disabled == "", about)
			for _, a := range was.Intervals {
				for _, b := range is.Intervals {
					if a.Start.Before(b.End) && b.Start.Before(a.End) {
						require.LessOrEqual(t, ptr.Deref(b.Allowed, math.MaxInt), ptr.Deref(a.Allowed, math.MaxInt), "%s: %s at %s", about, was.Reason, b.Start)
					}
				}
			}
		}
	}
}

func TestNoFixLoosensTheCalendar(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(20, 20))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	tried := map[string]bool{}
	for range 60 {
		list := make([]string, random.IntN(4))
		for i := range list {
			list[i] = cmp.Or(pick(holidays, "", "", ""), fmt.Sprintf(`{"nodes":%q%s%s}`, pick("0", "1", "5%", "50%", "100%"),
				pick("", "", `,"schedule":"0 8 * * 1-5","duration":"10h"`, `,"schedule":"@daily","duration":"90m"`),
				pick("", "", `,"reasons":[]`, `,"reasons":["Empty"]`, `,"reasons":["Drifted"]`)))
		}
		overrides := `"nodePool":{"disruption":{"budgets":[` + strings.Join(list, ",") + `]` +
			pick("", `,"consolidateAfter":"Never"`, `,"consolidateAfter":"2h"`, `,"consolidationPolicy":"WhenEmpty"`) + `}}`
		in := offline(given(t, config(`{`+overrides+`}`), pools(`{"name":"batch",`+overrides+`}`)))
		for _, found := range Advise(in) {
			if found.Params != nil {
				tried[found.Code] = true
				requireNoLooser(t, in, with(t, in, found.Params), 1+random.IntN(200), found.Code+" on "+overrides)
			}
		}
	}
	for _, code := range []string{"production_starting_point", "budget_uncapped", "budget_never_applies", "ami_latest_no_freeze"} {
		require.Contains(t, tried, code)
	}
}

func TestTheStartingPointAddsToStricterSettings(t *testing.T) {
	t.Parallel()
	in := given(t, config(`{"nodePool":{"disruption":{"consolidateAfter":"2h","budgets":[{"nodes":"5%"},{"nodes":"10%"}]}}}`))
	require.JSONEq(t, `{"nodePool":{"disruption":{"consolidateAfter":"2h","budgets":[{"nodes":"5%"},{"nodes":"10%"},
		{"nodes":"0","schedule":"0 7 * * 1-5","duration":"12h","reasons":["Underutilized","Drifted"]},{"nodes":"1","reasons":["Drifted"]}]}}}`,
		find(t, Advise(in), "production_starting_point").Params["karpenter_config"])

	in = given(t, budgets(`{"nodes":"5%"},`+holidays))
	requireNoLooser(t, in, with(t, in, find(t, Advise(in), "production_starting_point").Params), 100, "the holidays")
}

func TestAYearlyFreezeDoesNotPaceNewImages(t *testing.T) {
	t.Parallel()
	in := given(t, budgets(`{"nodes":"5%"},`+holidays))
	require.NotContains(t, codes(Advise(with(t, in, find(t, Advise(in), "ami_latest_no_freeze").Params))), "ami_latest_no_freeze")
}
