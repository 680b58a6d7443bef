package foresight

import (
	"time"

	"github.com/rackd/rackd/internal/rack"
)

// Calendar is how many nodes Karpenter may disrupt at once, over one week.
type Calendar struct {
	TimeZone    string
	From, Until time.Time // in TimeZone
	Pools       []PoolCalendar
	NotHeldBack []string // what budgets do not pace
}

// PoolCalendar is one pool's week.
type PoolCalendar struct {
	Pool    string
	Nodes   int  // the base of percentages
	Empty   bool // it has no nodes, and Nodes is only an example
	Reasons []ReasonCalendar
}

// ReasonCalendar is a pool's week for one of Empty, Underutilized and Drifted.
type ReasonCalendar struct {
	Reason    string
	Disabled  string // why the pool never disrupts for this reason, whatever its budgets say
	Intervals []Interval
}

// Interval is a stretch of time with one allowance. It includes Start and excludes End.
type Interval struct {
	Start, End time.Time
	Allowed    *int   // nil: no cap
	Budget     string // the deciding budget in words; empty with no cap
}

// Placement is where a pod could run.
type Placement struct {
	Workload string // such as "Deployment/web"
	Pools    []PoolPlacement
	Warnings []rack.Finding
}

// PoolPlacement is one pool's answer, in the order in which Karpenter tries the pools.
type PoolPlacement struct {
	Pool          string
	InstanceTypes []Candidate   // cheapest first; empty when the pool is ruled out
	RuledOutBy    *rack.Finding // the one requirement that excludes the pool
}

// Candidate is an instance type that could run a pod.
type Candidate struct {
	Name          string
	Zones         []string
	CapacityTypes []string
	Price         *float64 // hourly, after overlays; nil if unknown
	Overlays      []string
}
