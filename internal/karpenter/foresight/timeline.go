package foresight

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const day = 24 * time.Hour

// timeline is a run of whole minutes, which is as fine as budgets get.
type timeline struct {
	start   time.Time // in UTC
	minutes int
	windows map[window]activity
}

type window struct {
	schedule string
	duration time.Duration
}

// activity is when a budget applies. Karpenter allows no disruption in a pool with a broken one.
type activity struct {
	minutes bitset
	broken  bool
}

// stretch is minutes with one allowance. With no budget, there is no cap.
type stretch struct {
	start, end int
	allowed    int
	budget     *karpv1.Budget
}

// instant is a clock with a fixed time. Karpenter's budget code asks it only for the time.
type instant struct {
	clock.Clock
	at time.Time
}

func (i instant) Now() time.Time { return i.at }

func newTimeline(from, until time.Time) *timeline {
	start := from.UTC().Truncate(time.Minute)
	return &timeline{start: start, minutes: int((until.Sub(start) + time.Minute - 1) / time.Minute), windows: map[window]activity{}}
}

func (t *timeline) time(minute int) time.Time {
	return t.start.Add(time.Duration(minute) * time.Minute)
}

func windowOf(b karpv1.Budget) window {
	return window{ptr.Deref(b.Schedule, ""), ptr.Deref(b.Duration, metav1.Duration{}).Duration}
}

// cronOf parses a budget's schedule as Karpenter does. It is nil without one that names times of day.
func cronOf(b karpv1.Budget) *cron.SpecSchedule {
	schedule, _ := cron.ParseStandard("TZ=UTC " + windowOf(b).schedule)
	spec, _ := schedule.(*cron.SpecSchedule)
	return spec
}

// activity is Budget.IsActive for every minute, without a call for each.
func (t *timeline) activity(b karpv1.Budget) activity {
	w := windowOf(b)
	if known, ok := t.windows[w]; ok {
		return known
	}
	activeAtStart, err := b.IsActive(instant{at: t.start})
	a := activity{minutes: newBitset(t.minutes), broken: err != nil}
	if schedule := cronOf(b); schedule != nil && !schedule.Next(t.start).IsZero() {
		t.addWindows(a.minutes, schedule, int(w.duration/time.Minute), activeAtStart)
	} else if activeAtStart {
		a.minutes.addRange(0, t.minutes)
	}
	t.windows[w] = a
	return a
}

func (t *timeline) addWindows(active bitset, schedule *cron.SpecSchedule, length int, activeAtStart bool) {
	covered := 0
	if activeAtStart {
		// The window that is open already began at the latest hit up to the start.
		ago := sort.Search(length, func(ago int) bool { return !schedule.Next(t.time(-ago - 1)).After(t.start) })
		covered = min(length-ago, t.minutes)
		active.addRange(0, covered)
	}
	// The schedule finds the days on which it fires, and its fields give the times within them.
	daily := *schedule
	daily.Hour, daily.Minute = 1, 1
	for midnight := daily.Next(t.start.Add(-day)); !midnight.IsZero() && midnight.Before(t.time(t.minutes)); {
		offset := int(midnight.Sub(t.start) / time.Minute)
		for hour := range (bitset{schedule.Hour &^ cronStar}).all() {
			for minute := range (bitset{schedule.Minute &^ cronStar}).all() {
				if start := offset + hour*60 + minute; start > 0 {
					end := min(start+length, t.minutes)
					active.addRange(max(start, covered), end)
					covered = max(covered, end)
				}
			}
		}
		midnight = daily.Next(midnight.Add(day - time.Second))
	}
}

// cronStar is the bit that marks a cron field written as *.
const cronStar = 1 << 63

// allowance is how many of a pool's nodes a budget lets go while it applies.
func allowance(b karpv1.Budget, nodes int) (allowed int, ok bool) {
	always := karpv1.Budget{Nodes: b.Nodes}
	allowed, err := always.GetAllowedDisruptions(instant{}, nodes)
	return max(allowed, 0), err == nil
}

func covers(b karpv1.Budget, reason karpv1.DisruptionReason) bool {
	return b.Reasons == nil || slices.Contains(b.Reasons, reason)
}

// stretches divides the timeline by the budget that decides for a reason: the smallest that applies.
func (t *timeline) stretches(budgets []karpv1.Budget, reason karpv1.DisruptionReason, nodes int) []stretch {
	type candidate struct {
		stretch
		schedule string
		active   bitset
	}
	candidates := make([]candidate, 0, len(budgets)+1)
	for i, b := range budgets {
		allowed, ok := allowance(b, nodes)
		active := t.activity(b)
		if active.broken || !ok {
			return []stretch{{end: t.minutes, budget: &budgets[i]}}
		}
		if covers(b, reason) {
			candidates = append(candidates, candidate{stretch{allowed: allowed, budget: &budgets[i]}, windowOf(b).schedule, active.minutes})
		}
	}
	// On a tie an unscheduled budget decides, so that a window that changes nothing splits nothing.
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.allowed, b.allowed), cmp.Compare(a.schedule, b.schedule))
	})
	var stretches []stretch
	undecided, decided := fullBitset(t.minutes), newBitset(t.minutes)
	for _, c := range append(candidates, candidate{active: fullBitset(t.minutes)}) {
		if undecided.empty() {
			break
		}
		undecided.move(c.active, decided)
		for start, end := range decided.runs() {
			stretches = append(stretches, stretch{start, end, c.allowed, c.budget})
		}
	}
	slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.start, b.start) })
	return stretches
}
