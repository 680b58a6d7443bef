package rack

import (
	"time"

	"github.com/rackd/rackd/internal/k8s"
)

// ObjectChange is the write or the deletion of a Karpenter object.
type ObjectChange struct {
	Object   Object  `json:"object"`
	Previous *Object `json:"previous,omitempty"` // nil: it did not exist
	// NoWait skips the wait for Ready, for a pool that is on its way out or whose class comes next.
	NoWait bool `json:"no_wait,omitempty"`
	// Rolls names the pool whose nodes Karpenter replaces because of this write.
	Rolls string `json:"rolls,omitempty"`
	// Conflicted names the overlays that were in conflict before the apply.
	Conflicted []string `json:"conflicted,omitempty"`
	// Launching names the pools that must be able to launch a node once Karpenter has accepted the object.
	Launching []string `json:"launching,omitempty"`
	// AwaitedSince is when the wait for Karpenter's verdict began.
	AwaitedSince time.Time `json:"awaited_since,omitzero"`
}

// The controller's settings that rackd edits.
const (
	EnvFeatureGates      = "FEATURE_GATES"
	EnvInterruptionQueue = "INTERRUPTION_QUEUE"
)

// DeploymentChange is an edit of a Deployment in SystemNamespace.
type DeploymentChange struct {
	Edit    k8s.DeploymentEdit `json:"edit"`
	Restore k8s.DeploymentEdit `json:"restore"`
	// Gate sets the NodeOverlay feature gate, and the undo sets its opposite. It is merged into
	// the live gates at the time of the write, so that the other gates stay as they are.
	Gate *bool `json:"gate,omitempty"`
	// Available, if not zero, is how many replicas make the rollout good enough: a Deployment that
	// was short of replicas before the edit need not be whole after it.
	Available int `json:"available,omitempty"`
}
