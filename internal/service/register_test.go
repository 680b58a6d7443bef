package service_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
	"github.com/rackd/rackd/internal/service"
)

// movedSubnet is the sandbox, which has one VPC, with a subnet in another.
type movedSubnet struct {
	cloud.Provider
	id string
}

func (m movedSubnet) Connect(access rack.Access) cloud.Conn {
	conn := m.Provider.Connect(access)
	conn.AWS = movedSubnetAWS{conn.AWS, m.id}
	return conn
}

type movedSubnetAWS struct {
	cloud.AWS
	id string
}

func (m movedSubnetAWS) Subnets(ctx context.Context, ids []string) ([]rack.Subnet, error) {
	subnets, err := m.AWS.Subnets(ctx, ids)
	for i := range subnets {
		if subnets[i].ID == m.id {
			subnets[i].VPC = "vpc-other"
		}
	}
	return subnets, err
}

func TestASubnetOfAnotherVPCIsRefused(t *testing.T) {
	f, box := newFixture(t), sandboxtest.Start(t, sandbox.Options{})
	cluster := sandboxtest.Cluster(t, box, sandbox.Spec{Name: "apps", Plain: true})
	subnets := cluster.Subnets()
	f.Service = service.New(service.Config{Store: f.store, Cloud: movedSubnet{cloud.NewProvider(box.AWSConfig(), cloud.Options{}), subnets[1]}})
	requireRefused := func(err error) {
		t.Helper()
		problems := requireRefusal(t, rack.CodeInvalid, err).Problems
		require.Len(t, problems, 1)
		require.Regexp(t, `^subnets must be in the cluster's VPC, vpc-\w+, but `+subnets[1]+` is in vpc-other$`, problems[0].Message)
	}

	reg := registrationOf("apps", cluster)
	reg.Subnets, reg.NodeRoleARN, reg.Params = subnets, cluster.NodeRoleARN(), map[string]string{"high_availability": "false"}
	requireRefused(errOf(f.Register(t.Context(), f.admin, reg)))

	reg.Subnets = subnets[:1]
	require.NoError(t, errOf(f.Register(t.Context(), f.admin, reg)))
	requireRefused(errOf(f.UpdateRack(t.Context(), f.admin, "apps", service.RackUpdate{Subnets: &subnets})))
}
