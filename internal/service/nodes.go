package service

import (
	"context"

	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// groupsScope is what a list of node groups with their releases has to see.
var groupsScope = rack.Scope{Groups: true, Templates: true, Version: true, Releases: true}

// NodeGroups lists the cluster's node groups as they are now, with their nodes and their newest releases.
func (s *Service) NodeGroups(ctx context.Context, c Caller, name string) ([]rack.GroupView, error) {
	r, cluster, err := s.observeRack(ctx, c, name, groupsScope)
	if err != nil {
		return nil, err
	}
	return plan.Groups(r, cluster), nil
}

// Pools are a cluster's Karpenter pools, whoever owns them.
type Pools struct {
	Items []foresight.PoolUse
	// ReplacementUnknown means that rackd may not list NodeClaims, so that no pool's ToReplace is known.
	ReplacementUnknown bool
}

// Pools lists what each of the cluster's Karpenter pools runs now.
func (s *Service) Pools(ctx context.Context, c Caller, name string) (Pools, error) {
	_, cluster, err := s.observeRack(ctx, c, name, foresight.PoolsScope)
	if err != nil {
		return Pools{}, err
	}
	return poolsOf(cluster), nil
}

func poolsOf(cluster rack.Cluster) Pools {
	return Pools{Items: foresight.PoolUsage(cluster), ReplacementUnknown: cluster.ClaimsDenied}
}

// Nodes is all that a cluster runs. It comes from one reading, so its counts add up.
type Nodes struct {
	KubernetesVersion string // of the control plane
	Groups            []rack.GroupView
	Behind            []rack.Finding // advice about the groups that have a newer release or version to move to
	Pools             Pools
	// InGroups, InPools and Others divide Total.
	Total, InGroups, InPools, Others int
}

// Nodes reads the cluster's node groups and pools together.
func (s *Service) Nodes(ctx context.Context, c Caller, name string) (Nodes, error) {
	r, cluster, err := s.observeRack(ctx, c, name, groupsScope.Union(foresight.PoolsScope))
	if err != nil {
		return Nodes{}, err
	}
	nodes := Nodes{
		KubernetesVersion: cluster.KubernetesVersion, Groups: plan.Groups(r, cluster), Behind: plan.ReleaseAdvice(r, cluster),
		Pools: poolsOf(cluster), Total: len(cluster.Nodes),
	}
	for _, group := range nodes.Groups {
		nodes.InGroups += group.Nodes
	}
	for _, pool := range nodes.Pools.Items {
		nodes.InPools += pool.Nodes
	}
	nodes.Others = nodes.Total - nodes.InGroups - nodes.InPools
	return nodes, nil
}

func (s *Service) observeRack(ctx context.Context, c Caller, name string, scope rack.Scope) (rack.Rack, rack.Cluster, error) {
	r, err := s.Rack(ctx, c, name)
	if err != nil {
		return r, rack.Cluster{}, err
	}
	cluster, err := s.observe(ctx, c, r.Access, scope)
	return r, cluster, err
}
