package cloud

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
)

// AWSProbes ask whether something would work. None of them changes anything.
type AWSProbes interface {
	// Subnets describes the subnets, in the order given. It fails with NotFound, naming those that do not exist.
	Subnets(ctx context.Context, ids []string) ([]rack.Subnet, error)
}

// KubeProbes ask whether something would work. None of them changes anything.
type KubeProbes interface{}
