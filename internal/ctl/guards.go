package ctl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

// guardFlags edit a rack's labels and policy. What they do not name stays as it is.
type guardFlags struct {
	set      *pflag.FlagSet
	labels   []string
	policy   client.Policy
	increase optional
}

func (f *guardFlags) addTo(cmd *cobra.Command) {
	f.set = cmd.Flags()
	f.set.StringSliceVar(&f.labels, "label", nil, "KEY=VALUE, for selectors to match; KEY- removes one")
	f.set.BoolVar(&f.policy.RequireReason, "require-reason", false, "refuse a change that gives no reason; =false turns it off")
	f.set.BoolVar(&f.policy.RequireApproval, "require-approval", false, "have a second person approve each change")
	f.set.BoolVar(&f.policy.ConfirmReplacement, "confirm-replacement", false, "ask to confirm a change that replaces nodes")
	f.set.Var(&f.increase, "max-monthly-increase", "ask to confirm a change that adds more US dollars a month than this; none removes the limit")
}

func (f *guardFlags) editsPolicy() bool {
	return slices.ContainsFunc([]string{"require-reason", "require-approval", "confirm-replacement", "max-monthly-increase"}, f.set.Changed)
}

// editedLabels is nil if no flag names any.
func (f *guardFlags) editedLabels(before client.Labels) (client.Labels, error) {
	if len(f.labels) == 0 {
		return nil, nil
	}
	labels := client.Labels{}
	maps.Copy(labels, before)
	for _, typed := range f.labels {
		key, value, sets := strings.Cut(typed, "=")
		key = strings.TrimSpace(key)
		if removed, removes := strings.CutSuffix(key, "-"); sets {
			labels[key] = strings.TrimSpace(value)
		} else if removes {
			delete(labels, removed)
		} else {
			return nil, fmt.Errorf("--label takes KEY=VALUE, or KEY- to remove one, not %.70q", typed)
		}
	}
	return labels, nil
}

// groupedAmount has commas between thousands, and so not a decimal comma.
var groupedAmount = regexp.MustCompile(`^\d{1,3}(,\d{3})+(\.\d+)?$`)

func (f *guardFlags) editedPolicy(policy client.Policy) (client.Policy, error) {
	if f.set.Changed("require-reason") {
		policy.RequireReason = f.policy.RequireReason
	}
	if f.set.Changed("require-approval") {
		policy.RequireApproval = f.policy.RequireApproval
	}
	if f.set.Changed("confirm-replacement") {
		policy.ConfirmReplacement = f.policy.ConfirmReplacement
	}
	text := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(f.increase.String())), "$")
	if groupedAmount.MatchString(text) {
		text = strings.ReplaceAll(text, ",", "")
	}
	switch amount, err := strconv.ParseFloat(text, 64); {
	case f.increase.value == nil:
	case text == "none":
		policy.MaxMonthlyIncrease = nil
	case err != nil || math.IsNaN(amount) || math.IsInf(amount, 0):
		return policy, fmt.Errorf("--max-monthly-increase takes US dollars such as 1000, or none, not %.40q", f.increase.String())
	default:
		policy.MaxMonthlyIncrease = &amount
	}
	return policy, nil
}

// editGuards adds to a request the rack's labels and policy as the flags leave them, since the server replaces each whole.
func (c *cli) editGuards(ctx context.Context, rack string, flags guardFlags, request *client.UpdateRackRequest) error {
	if len(flags.labels) == 0 && !flags.editsPolicy() {
		return nil
	}
	resp, err := c.api.GetRackWithResponse(ctx, rack)
	if err != nil {
		return err
	}
	labels, labelsErr := flags.editedLabels(resp.JSON200.Labels)
	if labels != nil {
		request.Labels = &labels
	}
	policy, policyErr := flags.editedPolicy(resp.JSON200.Policy)
	if flags.editsPolicy() {
		request.Policy = &policy
	}
	return cmp.Or(labelsErr, policyErr)
}

func labelsOf(r client.Rack) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		pairs = append(pairs, key+"="+r.Labels[key])
	}
	return cmp.Or(strings.Join(pairs, ","), "none")
}

func policyOf(r client.Rack) string {
	var rules []string
	if r.Policy.RequireReason {
		rules = append(rules, "needs a reason")
	}
	if r.Policy.RequireApproval {
		rules = append(rules, "needs approval")
	}
	if r.Policy.ConfirmReplacement {
		rules = append(rules, "confirms replacing nodes")
	}
	if limit := r.Policy.MaxMonthlyIncrease; limit != nil {
		rules = append(rules, "confirms adding over "+wording.Dollars(*limit)+" a month")
	}
	return cmp.Or(strings.Join(rules, "; "), "none")
}
