// Package doctor finds out whether rackd can do its work on a rack, without changing anything.
package doctor

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// Run makes every check.
func Run(ctx context.Context, conn cloud.Conn, r rack.Rack) []rack.Check {
	check := rack.Check{Name: "cluster", Status: rack.CheckOK, Message: "EKS describes cluster " + r.Cluster + "."}
	if _, err := conn.AWS.Cluster(ctx); err != nil {
		check.Status, check.Message, check.Remedy = rack.CheckFailed, err.Error(), "Check the rack's region, cluster and role."
	}
	return []rack.Check{check}
}
