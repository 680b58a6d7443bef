package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/convert"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// Advice lists what to fix in a rack's Karpenter settings and workloads while Karpenter is on, then the node
// groups that are behind, and then where the rack is out of step with whoever else manages its cluster.
func (s *Service) Advice(ctx context.Context, c Caller, name string) ([]rack.Finding, error) {
	r, objects, err := s.rendered(ctx, c, name)
	if err != nil {
		return nil, err
	}
	scope := groupsScope.Union(plan.OwnerAdviceScope)
	if len(objects) > 0 {
		scope = scope.Union(foresight.Scope)
	}
	in, err := s.foresee(ctx, c, r, objects, scope)
	if len(objects) == 0 && rack.CodeOf(err) == rack.CodeCloudError {
		// The first release advised a rack without Karpenter without reading its cluster, so this is no error.
		return []rack.Finding{{
			Code: "cluster_unreadable", Message: "It is not known whether the node groups are behind: " + err.Error(),
			Remedy: "Check the rack's role and the cluster's endpoint.",
		}}, nil
	}
	if err != nil {
		return nil, err
	}
	advice, err := inTurn(ctx, s, c, func() (advice []rack.Finding, _ error) {
		if len(objects) > 0 {
			advice = foresight.Advise(in)
		}
		return slices.Concat(advice, plan.ReleaseAdvice(r, in.Cluster), plan.OwnerAdvice(r, in.Cluster)), nil
	})
	return masked(c, advice, maskFindings), err
}

// Placement reports which pools and instance types could run the pod that a document describes.
func (s *Service) Placement(ctx context.Context, c Caller, name, document string) (foresight.Placement, error) {
	r, objects, err := s.rendered(ctx, c, name)
	if err = cmp.Or(err, checkDocument(document)); err != nil {
		return foresight.Placement{}, err
	}
	in, err := s.foresee(ctx, c, r, objects, foresight.PlacementScope)
	if err != nil {
		return foresight.Placement{}, err
	}
	return inTurn(ctx, s, c, func() (foresight.Placement, error) { return foresight.Place(in, document) })
}

func (s *Service) foresee(ctx context.Context, c Caller, r rack.Rack, objects []rack.Object, scope rack.Scope) (foresight.Input, error) {
	scope.Groups = true // they give the rack's zones
	cluster, err := s.observe(ctx, c, r.Access, scope)
	if err != nil {
		return foresight.Input{}, err
	}
	return foresight.Input{Values: r.Values, Objects: objects, Cluster: cluster, Scope: scope, Zones: plan.Zones(r, cluster)}, nil
}

// ConvertDocument turns an older Karpenter document into parameters.
func (s *Service) ConvertDocument(ctx context.Context, c Caller, document string) (convert.Conversion, error) {
	if err := cmp.Or(c.Require(rack.Viewer), checkDocument(document)); err != nil {
		return convert.Conversion{}, err
	}
	return inTurn(ctx, s, c, func() (convert.Conversion, error) { return convert.Convert(document) })
}

func checkDocument(document string) error {
	var wrong problems
	if !formats.IsText(document) {
		wrong.add("document", notText)
	}
	return wrong.err()
}

// DisruptionQuery says which week to draw, as typed.
type DisruptionQuery struct {
	TimeZone string // an IANA name; empty: UTC
	From     string // RFC 3339, or a date in TimeZone; empty: the start of today there
	Nodes    *int   // the size of every pool; nil: their live sizes
}

const mostPoolNodes = 1_000_000

// Disruption reports how many nodes Karpenter may disrupt over a week. It has no pools while
// Karpenter is off, and calls no cloud if the query gives their size.
func (s *Service) Disruption(ctx context.Context, c Caller, name string, q DisruptionQuery) (foresight.Calendar, error) {
	r, objects, err := s.rendered(ctx, c, name)
	if err != nil {
		return foresight.Calendar{}, err
	}
	from, err := q.start()
	if err != nil {
		return foresight.Calendar{}, err
	}
	week := func(size func(pool string) int) (foresight.Calendar, error) {
		return inTurn(ctx, s, c, func() (foresight.Calendar, error) { return foresight.Week(objects, size, from), nil })
	}
	if q.Nodes != nil {
		if *q.Nodes < 0 || *q.Nodes > mostPoolNodes {
			return foresight.Calendar{}, rack.Errorf(rack.CodeBadRequest, "nodes must be from 0 to %d, not %d", mostPoolNodes, *q.Nodes)
		}
		return week(func(string) int { return *q.Nodes })
	}
	sizes := map[string]int{}
	if len(objects) > 0 {
		nodes, err := readCloud(ctx, s, c, r.Access, func(ctx context.Context, conn cloud.Conn) ([]k8s.Node, error) {
			return conn.Kube.Nodes(ctx, k8s.LabelNodePool)
		})
		if err != nil {
			return foresight.Calendar{}, err
		}
		for _, node := range nodes {
			sizes[node.Pool()]++
		}
	}
	return week(func(pool string) int { return sizes[pool] })
}

func (q DisruptionQuery) start() (time.Time, error) {
	zone, err := dates.Zone(q.TimeZone)
	if err != nil {
		return time.Time{}, rack.Errorf(rack.CodeBadRequest, "tz %v", err)
	}
	text := cmp.Or(strings.TrimSpace(q.From), time.Now().In(zone).Format(time.DateOnly))
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return dates.DayStart(date, 0, zone), nil
	}
	from, err := ParseSince("from", text)
	return from.In(zone), err
}
