package api

import (
	"context"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/api/export"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

const intentHeader = "X-Rackd-Intent"

func (s *server) PlanChange(ctx context.Context, req wire.PlanChangeRequestObject) (wire.PlanChangeResponseObject, error) {
	request, err := plannedRequest(req.Body)
	if err != nil {
		return nil, s.unreadable(ctx, req.Rack, rack.Viewer, err)
	}
	var preview service.Preview
	caller, change := callerOf(ctx), service.Change{Request: request, Reason: req.Body.Reason}
	switch intent, unknown := intentOf(req.Params.XRackdIntent); {
	case unknown != nil:
		err = unknown
	case intent == service.ToPreview:
		preview, err = s.service.PlanFor(ctx, caller, req.Rack, change, windowOf(req.Body))
	default:
		preview, err = s.service.PlanWrite(ctx, caller, req.Rack, change, windowOf(req.Body), intent)
	}
	if err != nil {
		return nil, err
	}
	shown := planOf(preview.Effects)
	shown.NeedsReason, shown.NeedsApproval, shown.Frozen = preview.NeedsReason, preview.NeedsApproval, preview.Hold.Frozen()
	if preview.Disruption != nil {
		shown.Disruption = new(calendarOf(*preview.Disruption))
	}
	return wire.PlanChange200JSONResponse(shown), nil
}

func intentOf(header string) (service.Intent, error) {
	intent, known := map[string]service.Intent{"": service.ToPreview, "write": service.ToWrite, "unconfirmed-write": service.ToWriteUnconfirmed}[strings.ToLower(header)]
	if !known {
		return intent, rack.Errorf(rack.CodeBadRequest, "%s must be write or unconfirmed-write, not %.40q", intentHeader, header)
	}
	return intent, nil
}

func windowOf(body *wire.PlanRequest) service.Window {
	return service.Window{NotBefore: body.NotBefore, NotAfter: body.NotAfter, TimeZone: body.TimeZone}
}

func planOf(p rack.Effects) wire.Plan {
	shown := wire.Plan{
		Changes: each(p.Changes, changeOf), Steps: each(p.Steps, stepOf),
		Warnings: each(p.Warnings, findingOf), Blockers: each(p.Blockers, findingOf), Risks: each(p.Risks, export.Risk),
		NodesAdded: p.NodesAdded, NodesReplaced: p.NodesReplaced, NodesRemoved: p.NodesRemoved, NodesPeak: p.NodesPeak,
		PodsMoved: texts(p.PodsMoved), Waves: p.Waves, NeedsConfirmation: len(p.Risks) > 0, RiskDigest: string(rack.DigestOf(p.Risks)),
	}
	if c := p.Cost; c != nil {
		shown.Cost = &wire.Cost{
			Hourly: c.Hourly, Monthly: c.Monthly, UnknownTypes: texts(c.UnknownTypes), LeftOut: texts(c.LeftOut),
			PriceRegion: c.PriceRegion, PriceDate: c.PriceDate,
		}
	}
	return shown
}

// plannedRequest works out from a body's fields which kind of change it previews.
func plannedRequest(body *wire.PlanRequest) (request rack.Request, err error) {
	request = rack.Request{
		Unset: body.Unset, Revision: body.Revision, Groups: body.Groups,
		Confirm: body.Confirm, OverwriteDrift: body.OverwriteDrift, OverrideFreeze: body.OverrideFreeze,
	}
	if request.RiskDigest, err = sentDigest(body.RiskDigest); err != nil {
		return request, err
	}
	var kinds []rack.ApplyKind
	if body.Params != nil || body.Unset != nil {
		kinds = append(kinds, rack.KindSet)
		request.Params, err = typedText(body.Params)
	}
	if body.Version != "" {
		kinds = append(kinds, rack.KindVersion)
		request.Version, err = rack.ParseVersion(body.Version)
	}
	if body.Revision != 0 {
		kinds = append(kinds, rack.KindRevert)
	}
	if body.Reconcile {
		kinds = append(kinds, rack.KindReconcile)
	}
	if body.Import {
		kinds = append(kinds, rack.KindImport)
	}
	if roll := body.Roll; roll != nil {
		kinds = append(kinds, rack.KindRoll)
		request.Groups, request.Roll = roll.Groups, rack.Roll{Release: roll.Release, KubernetesVersion: roll.KubernetesVersion, Force: roll.Force}
	}
	request.Trim = body.Trim && (slices.Contains(kinds, rack.KindSet) || slices.Contains(kinds, rack.KindRevert))
	if body.Trim && !request.Trim {
		kinds = append(kinds, rack.KindTrim)
	}
	switch {
	case len(kinds) != 1:
		return request, rack.Invalid(rack.Problem{
			Param:   "params",
			Message: "a plan takes exactly one of params, version, revision, reconcile, import, trim and roll; unset counts as params, and trim may also go with params or revision",
		})
	case len(body.Groups) > 0 && kinds[0] != rack.KindTrim:
		return request, rack.Invalid(rack.Problem{Param: "groups", Message: "groups goes only with a trim that changes no values; the groups of a roll go inside roll"})
	}
	request.Kind = kinds[0]
	return request, err
}
