package steps

import "time"

// Waits are how long steps allow for things whose pace the cluster sets, whatever the poll.
type Waits struct {
	// Unschedulable is how long an evicted pod's replacement may go without a node, while none is on its way.
	Unschedulable time.Duration
	// Verdict is how long Karpenter may take to report an object Ready or failed.
	Verdict time.Duration
	// LoadBalancers is how long load balancers get to stop sending to a node, before it is deleted.
	LoadBalancers time.Duration
}

// DefaultWaits are those of a real server. Only tests use others.
var DefaultWaits = Waits{Unschedulable: 3 * time.Minute, Verdict: 150 * time.Second, LoadBalancers: time.Minute}
