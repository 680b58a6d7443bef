package rack

// Policy is what a rack asks of every change, beyond the guards that all racks have. The zero Policy asks nothing.
type Policy struct {
	RequireReason      bool `json:"require_reason,omitempty"`
	RequireApproval    bool `json:"require_approval,omitempty"`
	ConfirmReplacement bool `json:"confirm_replacement,omitempty"`
	// MaxMonthlyIncrease is how many US dollars a month a change may add without confirmation. Nil is any amount.
	MaxMonthlyIncrease *float64 `json:"max_monthly_increase,omitempty"`
}

// JudgesPlans reports whether the policy asks about things that only a plan against the cluster shows.
func (p Policy) JudgesPlans() bool { return p.ConfirmReplacement || p.MaxMonthlyIncrease != nil }

// Loosens reports whether the policy lets through any change that the one before it would stop.
func (p Policy) Loosens(before Policy) bool {
	was, is := before.MaxMonthlyIncrease, p.MaxMonthlyIncrease
	return before.RequireReason && !p.RequireReason || before.RequireApproval && !p.RequireApproval ||
		before.ConfirmReplacement && !p.ConfirmReplacement || was != nil && (is == nil || *is > *was)
}

// Clearance is what let an apply past its rack's policy and freezes. The apply's history rows keep a copy.
type Clearance struct {
	ProposalID string `json:"proposal_id,omitempty"`
	RolloutID  string `json:"rollout_id,omitempty"`
	Approver   Signer `json:"approver,omitzero"`
	// Overrode names the freezes that were in force when it started.
	Overrode []string `json:"overrode,omitempty"`
}

// IsZero reports whether the apply needed no clearance.
func (c Clearance) IsZero() bool { return c.ProposalID+c.RolloutID == "" && len(c.Overrode) == 0 }
