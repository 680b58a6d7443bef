package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/rackd/rackd/client"
)

// submit sends the change until the server accepts or refuses it.
func (ch *change) submit(ctx context.Context, given confirmation) (outcome, error) {
	var inDoubt bool
	list := "applies"
	made, err := retry(ctx, ch.cli, longRetry, func() (made outcome, err error) {
		if ch.proposing {
			list = "proposals"
			made.proposal, err = ch.propose(ctx, given)
		} else {
			made.apply, err = ch.send(ctx, given)
		}
		refusal, answered := errors.AsType[*client.Error](err)
		inDoubt = inDoubt || !answered || refusal.Status >= http.StatusInternalServerError && refusal.Code != client.CodeCloudError
		return made, err
	})
	if err != nil && inDoubt && !isStale(err) {
		ch.stderr.Level(client.LevelWarning, "the change may have been accepted; before you repeat it, look at: rackctl "+list+" -r "+ch.rack)
	}
	return made, err
}

func (ch *change) propose(ctx context.Context, given confirmation) (*client.Proposal, error) {
	request := ch.request
	request.Confirm, request.RiskDigest = given != confirmation{}, given.digest
	resp, err := ch.api.CreateProposalWithResponse(ctx, ch.rack, &client.CreateProposalParams{IfMatch: given.tag, IdempotencyKey: &ch.key}, request)
	if err != nil {
		return nil, err
	}
	return resp.JSON201, nil
}

func (ch *change) send(ctx context.Context, given confirmation) (*client.Apply, error) {
	r, confirm := ch.request, given != confirmation{}
	headers := client.SetParamsParams{IfMatch: given.tag, IdempotencyKey: &ch.key}
	var resp *http.Response
	var err error
	switch {
	case r.Reconcile:
		resp, err = ch.api.ReconcileRack(ctx, ch.rack, new(client.ReconcileRackParams(headers)),
			client.ReconcileRequest{Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze})
	case r.Import:
		resp, err = ch.api.ImportRack(ctx, ch.rack, new(client.ImportRackParams(headers)),
			client.ImportRequest{Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze})
	case r.Revision != 0:
		resp, err = ch.api.RevertRack(ctx, ch.rack, new(client.RevertRackParams(headers)),
			client.RevertRequest{
				Revision: r.Revision, Trim: r.Trim, OverwriteDrift: r.OverwriteDrift,
				Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze,
			})
	case r.Version != "":
		resp, err = ch.api.SetVersion(ctx, ch.rack, new(client.SetVersionParams(headers)),
			client.SetVersionRequest{
				Version: r.Version, OverwriteDrift: r.OverwriteDrift,
				Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze,
			})
	case r.Roll != nil:
		resp, err = ch.api.RollRack(ctx, ch.rack, new(client.RollRackParams(headers)), client.RollRequest{
			Groups: r.Roll.Groups, Release: r.Roll.Release, KubernetesVersion: r.Roll.KubernetesVersion, Force: r.Roll.Force,
			Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze,
		})
	case r.Trim && r.Params == nil && r.Unset == nil:
		resp, err = ch.api.TrimRack(ctx, ch.rack, new(client.TrimRackParams(headers)),
			client.TrimRequest{Groups: r.Groups, Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze})
	default:
		resp, err = ch.api.SetParams(ctx, ch.rack, &headers, client.SetParamsRequest{
			Params: r.Params, Unset: r.Unset, Trim: r.Trim,
			Reason: r.Reason, Confirm: confirm, RiskDigest: given.digest, OverrideFreeze: r.OverrideFreeze, OverwriteDrift: r.OverwriteDrift,
		})
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	apply := &client.Apply{}
	return apply, json.NewDecoder(resp.Body).Decode(apply)
}
