package api

import (
	"bytes"
	"context"
	"strings"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/convert"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) ListNodeGroups(ctx context.Context, req wire.ListNodeGroupsRequestObject) (wire.ListNodeGroupsResponseObject, error) {
	groups, err := s.service.NodeGroups(ctx, callerOf(ctx), req.Rack)
	return wire.ListNodeGroups200JSONResponse{Items: each(groups, nodeGroupOf)}, err
}

func nodeGroupOf(g rack.GroupView) wire.NodeGroup {
	return wire.NodeGroup{
		Name: g.Name, Kind: wire.GroupRole(g.Kind), Zone: g.Zone, Status: string(g.Status),
		CapacityType: string(g.CapacityType), InstanceType: g.InstanceType(), Disk: g.DiskSize(),
		Min: g.Sizes.Min, Desired: g.Sizes.Desired, Max: g.Sizes.Max, Nodes: g.Nodes, Ready: g.Ready, Retiring: g.Retiring,
		KubernetesVersion: g.KubernetesVersion, ReleaseVersion: g.ReleaseVersion, LatestRelease: g.LatestRelease,
		Subnets: texts(g.Subnets), NodeRoleARN: g.Role,
		Labels: textMap(g.Labels), Taints: each(g.Taints, k8s.Taint.String),
		Issues: each(g.Issues, func(i rack.Issue) wire.Issue { return wire.Issue(i) }),
	}
}

func (s *server) ListPools(ctx context.Context, req wire.ListPoolsRequestObject) (wire.ListPoolsResponseObject, error) {
	pools, err := s.service.Pools(ctx, callerOf(ctx), req.Rack)
	limit := func(l foresight.LimitUse) wire.LimitUse {
		return wire.LimitUse{Resource: l.Resource, Used: l.Used, Limit: l.Limit, Percent: l.Percent}
	}
	return wire.ListPools200JSONResponse{Items: each(pools.Items, func(p foresight.PoolUse) wire.Pool {
		shown := wire.Pool{Name: p.Name, Ready: p.Ready, Nodes: p.Nodes, ReadyNodes: p.ReadyNodes, Limits: each(p.Limits, limit)}
		if !pools.ReplacementUnknown {
			shown.NodesToReplace = &p.ToReplace
		}
		return shown
	})}, err
}

func (s *server) ListManifests(ctx context.Context, req wire.ListManifestsRequestObject) (wire.ListManifestsResponseObject, error) {
	objects, err := s.service.Manifests(ctx, callerOf(ctx), req.Rack)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(preferred(ctx, "application/yaml", "application/x-yaml", "text/yaml"), "yaml") {
		text, err := karpenter.YAML(objects)
		return wire.ListManifests200ApplicationYamlResponse{Body: bytes.NewReader(text), ContentLength: int64(len(text))}, err
	}
	return wire.ListManifests200JSONResponse{Items: each(objects, func(o rack.Object) wire.Manifest { return o.Manifest() })}, nil
}

func (s *server) GetDrift(ctx context.Context, req wire.GetDriftRequestObject) (wire.GetDriftResponseObject, error) {
	drift, err := s.service.Drift(ctx, callerOf(ctx), req.Rack)
	surplus := func(s rack.Surplus) wire.Surplus {
		return wire.Surplus{Group: s.Group, Minimum: s.Minimum, Desired: s.Desired, Running: &s.Running, Trimmable: s.Trimmable}
	}
	return wire.GetDrift200JSONResponse{
		Differences: each(drift.Differences, differenceOf), Surplus: each(drift.Surplus, surplus), Nodes: drift.Nodes,
	}, err
}

func (s *server) ListAdvice(ctx context.Context, req wire.ListAdviceRequestObject) (wire.ListAdviceResponseObject, error) {
	advice, err := s.service.Advice(ctx, callerOf(ctx), req.Rack)
	return wire.ListAdvice200JSONResponse{Items: each(advice, findingOf)}, err
}

func (s *server) GetDisruption(ctx context.Context, req wire.GetDisruptionRequestObject) (wire.GetDisruptionResponseObject, error) {
	query := service.DisruptionQuery{TimeZone: req.Params.Tz, From: req.Params.From, Nodes: req.Params.Nodes}
	week, err := s.service.Disruption(ctx, callerOf(ctx), req.Rack, query)
	return wire.GetDisruption200JSONResponse(calendarOf(week)), err
}

func (s *server) PlacePod(ctx context.Context, req wire.PlacePodRequestObject) (wire.PlacePodResponseObject, error) {
	placement, err := s.service.Placement(ctx, callerOf(ctx), req.Rack, req.Body.Document)
	return wire.PlacePod200JSONResponse{
		Workload: placement.Workload, Pools: each(placement.Pools, poolPlacementOf), Warnings: each(placement.Warnings, findingOf),
	}, err
}

func poolPlacementOf(p foresight.PoolPlacement) wire.PoolPlacement {
	shown := wire.PoolPlacement{Pool: p.Pool, InstanceTypes: each(p.InstanceTypes, func(c foresight.Candidate) wire.Candidate {
		return wire.Candidate{Name: c.Name, Zones: texts(c.Zones), CapacityTypes: texts(c.CapacityTypes), Price: c.Price, Overlays: texts(c.Overlays)}
	})}
	if p.RuledOutBy != nil {
		shown.RuledOutBy = new(findingOf(*p.RuledOutBy))
	}
	return shown
}

func (s *server) ConvertDocument(ctx context.Context, req wire.ConvertDocumentRequestObject) (wire.ConvertDocumentResponseObject, error) {
	conversion, err := s.service.ConvertDocument(ctx, callerOf(ctx), req.Body.Document)
	note := func(n convert.ConversionNote) wire.ConversionNote {
		return wire.ConversionNote{Action: n.Action, From: n.From, To: n.To, Message: n.Message}
	}
	return wire.ConvertDocument200JSONResponse{
		Source: conversion.Source, Params: textMap(conversion.Params), Notes: each(conversion.Notes, note),
	}, err
}
