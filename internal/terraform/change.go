package terraform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

// risksAttribute carries the risks from the plan that was reviewed to its apply. Terraform plans again just before
// it applies, and stops if that gives another value. It leaves out counts, which move by themselves.
var risksAttribute = schema.SetAttribute{
	Computed: true, ElementType: types.StringType,
	Description: "The risks of the planned change, each as its code and resource. Applying the plan confirms these and no others. A refresh empties it.",
}

func risksOf(plan client.Plan) (risks []string) {
	for _, risk := range plan.Risks {
		risks = append(risks, strings.TrimSpace(risk.Code+" "+risk.Resource))
	}
	return risks
}

// show puts rackd's plan among Terraform's diagnostics, and returns its risks.
func show(diags *diag.Diagnostics, rack string, plan client.Plan) types.Set {
	if len(plan.Steps) > 0 {
		var lines []string
		for _, step := range plan.Steps {
			lines = append(lines, fmt.Sprintf("%d. %s", step.Stage, step.Summary))
		}
		lines = append(lines, fmt.Sprintf("\nNodes: %d added, %d replaced, %d removed.", plan.NodesAdded, plan.NodesReplaced, plan.NodesRemoved))
		if cost := plan.Cost; cost != nil && cost.Monthly != nil && *cost.Monthly > 0 {
			lines = append(lines, "It adds about "+wording.Dollars(*cost.Monthly)+" a month.")
		}
		diags.AddWarning(rack+": what rackd will do", strings.Join(lines, "\n"))
	}
	warn(diags, rack, plan.Warnings)
	if len(plan.Risks) > 0 {
		var lines []string
		for _, risk := range plan.Risks {
			lines = append(lines, "- "+risk.Message)
		}
		diags.AddWarning(rack+": applying this confirms its risks", "The change\n"+strings.Join(lines, "\n"))
	}
	if plan.NeedsApproval {
		diags.AddWarning(rack+": a second person has to approve this", "The apply files a proposal, and waits for it.")
	}
	if plan.NeedsReason {
		diags.AddError(rack+": its policy needs a reason", reasonHint)
	}
	for _, blocker := range plan.Blockers {
		diags.AddError(rack+": blocked by "+blocker.Code, describe(blocker))
	}
	return setOf(risksOf(plan))
}

// carryOut submits a change whose plan had the reviewed risks, and waits until it has succeeded.
func (s server) carryOut(ctx context.Context, change client.Submission, reviewed types.Set, diags *diag.Diagnostics) error {
	review := change.Review
	change.CanConfirm, change.Review = true, func(plan client.Plan) (bool, error) {
		for i, risk := range risksOf(plan) {
			if !slices.Contains(texts(reviewed), risk) {
				return false, fmt.Errorf("the change %s, which the plan did not show; plan again", plan.Risks[i].Message)
			}
		}
		if review == nil {
			return true, nil
		}
		return review(plan)
	}
	made, err := s.api.Submit(ctx, change)
	switch {
	case made.InDoubt && made.Proposed:
		return fmt.Errorf("%w; a proposal may have been filed, and could still start (rackctl proposals -r %s)", err, change.Rack)
	case made.InDoubt:
		return fmt.Errorf("%w; the change may have been accepted, which the next plan will show", err)
	case err != nil:
		return err
	}
	id, err := s.applyOf(ctx, made)
	if err != nil {
		return err
	}
	var notices []string
	apply, err := s.api.Follow(ctx, id, client.FollowOptions{OnEvent: func(event client.Event) {
		if event.Level == client.LevelNotice {
			notices = append(notices, event.Message)
		}
	}})
	if notices != nil {
		diags.AddWarning(change.Rack+": notices of apply "+id, strings.Join(notices, "\n"))
	}
	if err != nil {
		return fmt.Errorf("apply %s goes on without Terraform (rackctl watch %[1]s): %w", id, err)
	}
	return failureOf(apply)
}

// applyOf waits for a proposal to start. One that Terraform no longer waits for must not start later.
func (s server) applyOf(ctx context.Context, made client.Outcome) (id string, _ error) {
	if made.Apply != nil {
		return made.Apply.ID, nil
	}
	p, err := s.api.AwaitProposal(ctx, *made.Proposal, nil, nil)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), client.ShortRetry)
		defer cancel()
		if _, refusal := s.api.WithdrawProposalWithResponse(ctx, p.ID, nil, client.ReasonRequest{Reason: "Terraform stopped waiting"}); refusal != nil {
			return "", fmt.Errorf("proposal %s may still start (%s): %w", p.ID, refusal.Error(), err)
		}
		return "", fmt.Errorf("proposal %s was withdrawn, so nothing was changed: %w", p.ID, err)
	}
	if p.ApplyID == nil {
		return "", fmt.Errorf("proposal %s is %s, so nothing was changed: %s", p.ID, p.Status, p.Detail)
	}
	return *p.ApplyID, nil
}

func failureOf(apply client.Apply) error {
	if apply.Status == client.StatusSucceeded {
		return nil
	}
	text := fmt.Sprintf("apply %s ended as %s", apply.ID, apply.Status)
	if apply.Error != nil {
		text += ": " + apply.Error.Message
	}
	for _, leftover := range apply.Leftovers {
		text += "\n\nLeft behind: " + leftover.Message
		if leftover.Command != "" {
			text += "\nRun: " + leftover.Command
		}
	}
	return errors.New(text)
}
