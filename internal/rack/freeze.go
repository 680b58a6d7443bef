package rack

import "time"

// Freeze stops applies from starting on the racks that it selects, once or again and again.
type Freeze struct {
	Name     string
	Selector string // of labels; empty selects every rack
	Reason   string
	// From and Until bound a freeze that happens once. Until is the first instant after it.
	From, Until time.Time
	// A recurring freeze begins at each time of Schedule, in cron's syntax, and lasts for Duration. Both go by
	// the clocks of TimeZone.
	Schedule  string
	Duration  time.Duration
	TimeZone  string
	CreatedBy string
	CreatedAt time.Time
}

// Recurs reports whether the freeze has a schedule in place of dates.
func (f Freeze) Recurs() bool { return f.Schedule != "" }
