package rack

import "time"

// Action names a write in the audit log.
type Action string

// The actions.
const (
	ActionRackRegister Action = "rack.register"
	ActionRackUpdate   Action = "rack.update"
	ActionRackDelete   Action = "rack.delete"
	ActionParamsSet    Action = "params.set"
	ActionVersionSet   Action = "version.set"
	ActionRevert       Action = "rack.revert"
	ActionReconcile    Action = "rack.reconcile"
	ActionTrim         Action = "rack.trim"
	ActionRoll         Action = "rack.roll"
	ActionImport       Action = "rack.import"
	ActionApplyCancel  Action = "apply.cancel"
	ActionTokenCreate  Action = "token.create"
	ActionTokenRevoke  Action = "token.revoke"
	ActionTokenRotate  Action = "token.rotate"

	ActionSessionStart Action = "session.start"
	ActionSessionEnd   Action = "session.end"

	ActionProposalCreate   Action = "proposal.create"
	ActionProposalApprove  Action = "proposal.approve"
	ActionProposalReject   Action = "proposal.reject"
	ActionProposalWithdraw Action = "proposal.withdraw"

	ActionRolloutCreate  Action = "rollout.create"
	ActionRolloutApprove Action = "rollout.approve"
	ActionRolloutPause   Action = "rollout.pause"
	ActionRolloutResume  Action = "rollout.resume"
	ActionRolloutSkip    Action = "rollout.skip"
	ActionRolloutCancel  Action = "rollout.cancel"
	ActionRolloutUndo    Action = "rollout.undo"

	ActionWebhookCreate    Action = "webhook.create"
	ActionWebhookDelete    Action = "webhook.delete"
	ActionWebhookTest      Action = "webhook.test"
	ActionWebhookRedeliver Action = "webhook.redeliver"

	ActionFreezeCreate   Action = "freeze.create"
	ActionFreezeDelete   Action = "freeze.delete"
	ActionFreezeOverride Action = "freeze.override"
	// ActionGuardLoosen accompanies each write that weakens a policy or a freeze, so that one filter finds them all.
	ActionGuardLoosen Action = "guard.loosen"
)

// Actions lists every action.
var Actions = []Action{
	ActionRackRegister, ActionRackUpdate, ActionRackDelete, ActionParamsSet, ActionVersionSet,
	ActionRevert, ActionReconcile, ActionTrim, ActionRoll, ActionImport, ActionApplyCancel, ActionTokenCreate, ActionTokenRevoke,
	ActionTokenRotate, ActionSessionStart, ActionSessionEnd, ActionProposalCreate, ActionProposalApprove, ActionProposalReject,
	ActionProposalWithdraw, ActionFreezeCreate, ActionFreezeDelete, ActionFreezeOverride, ActionGuardLoosen,
	ActionRolloutCreate, ActionRolloutApprove, ActionRolloutPause, ActionRolloutResume, ActionRolloutSkip, ActionRolloutCancel, ActionRolloutUndo,
	ActionWebhookCreate, ActionWebhookDelete, ActionWebhookTest, ActionWebhookRedeliver,
}

// AuditOutcome says whether a write took place.
type AuditOutcome string

// The outcomes of a write.
const (
	AuditAccepted AuditOutcome = "accepted"
	AuditRefused  AuditOutcome = "refused"
)

// AuditEntry is one write that was made or refused.
type AuditEntry struct {
	ID         int64
	Time       time.Time
	Action     Action
	Outcome    AuditOutcome
	Code       Code   // of the refusal
	Rack       string // empty if the write concerns no rack
	Target     string // the id of an apply, a proposal or a rollout, or the name of a token, a freeze or a webhook
	ActorID    string // the principal's id; empty if an older release wrote the row
	Actor      string // the principal's name
	OnBehalfOf string
	Detail     string
	Reason     string // as the actor gave it
}

// AuditFilter selects audit entries. A zero field selects all.
type AuditFilter struct {
	Rack         string
	Actor        string // a token's name, or a user that a token acted for
	Action       Action
	Outcome      AuditOutcome
	Since, Until time.Time // both inclusive
}
