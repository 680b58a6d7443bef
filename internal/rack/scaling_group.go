package rack

import (
	"strings"
	"time"
)

// ScalingGroup is the Auto Scaling group behind a node group. Its sizes are the ones in force:
// EKS's desired size follows them after a lag.
type ScalingGroup struct {
	Name      string
	Sizes     Sizes
	Instances []Instance // sorted by ID, with those that are terminating
	// Tags are sorted by key, and include those that AWS and EKS set.
	Tags []ScalingTag
	// Schedules are sorted by name. Only Scope.Schedules reads them.
	Schedules []ScheduledAction
}

// ScalingTag is a tag of an Auto Scaling group.
type ScalingTag struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Propagate means that new instances get the tag too.
	Propagate bool `json:"propagate,omitempty"`
}

// SetByAWS reports whether the tag is one that AWS or EKS gives every group's Auto Scaling group.
func (t ScalingTag) SetByAWS(cluster string) bool {
	switch t.Key {
	case "kubernetes.io/cluster/" + cluster, "k8s.io/cluster-autoscaler/" + cluster, "k8s.io/cluster-autoscaler/enabled":
		return true
	}
	return strings.HasPrefix(t.Key, "aws:") || strings.HasPrefix(t.Key, "eks:")
}

// ScheduledAction sets an Auto Scaling group's sizes at certain times. A nil size stays as it is.
type ScheduledAction struct {
	Name              string
	Min, Desired, Max *int
	// Recurrence is a cron expression in TimeZone, or in UTC. Without one, the action runs once.
	Recurrence string
	TimeZone   string
	// Start is when the action runs next, and End when it stops recurring. Each may be zero.
	Start, End time.Time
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
