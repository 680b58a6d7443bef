package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// send repeats the change until the server accepts or refuses it.
func (c *ClientWithResponses) send(ctx context.Context, s Submission, plan Plan, given confirmation, key string) (Outcome, error) {
	if err := ctx.Err(); err != nil {
		return Outcome{}, err
	}
	var inDoubt bool
	proposed := plan.NeedsApproval || s.Request.NotBefore+s.Request.NotAfter != ""
	made, err := Retry(ctx, LongRetry, s.OnRetry, func() (made Outcome, err error) {
		if proposed {
			made.Proposal, err = c.sendProposal(ctx, s.Rack, s.Request, given, key)
		} else {
			made.Apply, err = c.sendChange(ctx, s.Rack, s.Request, given, key)
		}
		refusal, answered := errors.AsType[*Error](err)
		inDoubt = inDoubt || !answered || refusal.Status >= http.StatusInternalServerError && refusal.Code != CodeCloudError
		return made, err
	})
	made.Proposed, made.InDoubt = proposed, err != nil && inDoubt
	return made, err
}

// sendProposal waits a moment for its answer after ctx has ended, since a caller can withdraw only a proposal that it knows of.
func (c *ClientWithResponses) sendProposal(ctx context.Context, rack string, r PlanRequest, given confirmation, key string) (*Proposal, error) {
	filing, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(ShortRetry, giveUp) })
	defer stop()
	r.Confirm, r.RiskDigest = given.confirmed, given.digest
	resp, err := c.CreateProposalWithResponse(filing, rack, &CreateProposalParams{IfMatch: given.tag, IdempotencyKey: &key}, r)
	if err != nil {
		return nil, err
	}
	return resp.JSON201, nil
}

func (c *ClientWithResponses) sendChange(ctx context.Context, rack string, r PlanRequest, given confirmation, key string) (*Apply, error) {
	confirm, headers := given.confirmed, SetParamsParams{IfMatch: given.tag, IdempotencyKey: &key}
	var resp *http.Response
	var err error
	switch {
	case r.Reconcile:
		resp, err = c.ReconcileRack(ctx, rack, new(ReconcileRackParams(headers)),
			ReconcileRequest{Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze})
	case r.Import:
		resp, err = c.ImportRack(ctx, rack, new(ImportRackParams(headers)),
			ImportRequest{Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze})
	case r.Revision != 0:
		resp, err = c.RevertRack(ctx, rack, new(RevertRackParams(headers)),
			RevertRequest{
				Revision: r.Revision, Trim: r.Trim, OverwriteDrift: r.OverwriteDrift,
				Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze,
			})
	case r.Version != "":
		resp, err = c.SetVersion(ctx, rack, new(SetVersionParams(headers)),
			SetVersionRequest{
				Version: r.Version, OverwriteDrift: r.OverwriteDrift,
				Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze,
			})
	case r.Roll != nil:
		resp, err = c.RollRack(ctx, rack, new(RollRackParams(headers)), RollRequest{
			Groups: r.Roll.Groups, Release: r.Roll.Release, KubernetesVersion: r.Roll.KubernetesVersion, Force: r.Roll.Force,
			Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze,
		})
	case r.Trim && r.Params == nil && r.Unset == nil:
		resp, err = c.TrimRack(ctx, rack, new(TrimRackParams(headers)),
			TrimRequest{Groups: r.Groups, Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze})
	default:
		resp, err = c.SetParams(ctx, rack, &headers, SetParamsRequest{
			Params: r.Params, Unset: r.Unset, Trim: r.Trim,
			Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze, OverwriteDrift: r.OverwriteDrift,
		})
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	apply := &Apply{}
	return apply, json.NewDecoder(resp.Body).Decode(apply)
}
