package rack

import "strings"

// ScalingGroup is the Auto Scaling group behind a node group. Its sizes are the ones in force:
// EKS's desired size follows them after a lag.
type ScalingGroup struct {
	Name      string
	Sizes     Sizes
	Instances []Instance // sorted by ID, with those that are terminating
}

// Instance is an EC2 instance of an Auto Scaling group.
type Instance struct {
	ID   string
	Zone string
	// State is the lifecycle state, such as Pending, InService or Terminating:Wait.
	State string
}

// Terminating reports whether the instance's termination has begun or ended. It then no longer
// counts towards the desired size, although its node may stay for half an hour.
func (i Instance) Terminating() bool { return strings.HasPrefix(i.State, "Terminat") }
