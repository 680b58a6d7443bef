package service

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	k8svalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/wording"
)

const (
	maxLabels           = 20
	longestSelector     = 1000
	mostMonthlyIncrease = 1e9
)

// parseSelector's error continues a sentence that begins with the field's name.
func parseSelector(typed string) (labels.Selector, error) {
	if len(typed) > longestSelector {
		return nil, fmt.Errorf("may have at most %d characters", longestSelector)
	}
	selector, err := labels.Parse(typed)
	if err != nil {
		return nil, fmt.Errorf("must be a label selector such as env=prod,tier!=edge, not %.60q (%.200v)", typed, err) //nolint:errorlint // it is cut short
	}
	return selector, nil
}

// addLabels notes labels that Kubernetes' selectors could not match.
func (p *problems) addLabels(rackLabels map[string]string) {
	if len(rackLabels) > maxLabels {
		p.add("labels", "may hold at most %d, not %d", maxLabels, len(rackLabels))
		return
	}
	const form = "up to 63 letters, digits and inner - _ ."
	for _, key := range slices.Sorted(maps.Keys(rackLabels)) {
		if len(k8svalidation.IsQualifiedName(key)) > 0 {
			p.add("labels", "has the key %.70q, but a key is %s, after an optional prefix such as example.com/", key, form)
		} else if len(k8svalidation.IsValidLabelValue(rackLabels[key])) > 0 {
			p.add("labels", "has the value %.70q for %s, but a value is %s", rackLabels[key], key, form)
		}
	}
}

func (p *problems) addPolicy(policy rack.Policy) {
	if limit := policy.MaxMonthlyIncrease; limit != nil && (*limit < 0 || *limit > mostMonthlyIncrease) {
		p.add("policy", "must have a max_monthly_increase from 0 to %.0f US dollars, or none, not %g", mostMonthlyIncrease, *limit)
	}
}

func describeLabels(rackLabels map[string]string) string {
	return "{" + labels.Set(rackLabels).String() + "}"
}

func describePolicy(policy rack.Policy) string {
	var rules []string
	for name, on := range map[string]bool{
		"require_reason": policy.RequireReason, "require_approval": policy.RequireApproval, "confirm_replacement": policy.ConfirmReplacement,
	} {
		if on {
			rules = append(rules, name)
		}
	}
	if limit := policy.MaxMonthlyIncrease; limit != nil {
		rules = append(rules, "max_monthly_increase "+wording.Dollars(*limit))
	}
	slices.Sort(rules)
	return "{" + strings.Join(rules, ", ") + "}"
}

// loosenings lists the ways in which an update weakens the guards of the locked rack. Each can follow "to".
func loosenings(tx *store.RackTx, after rack.Rack) (ways []string) {
	before := tx.Rack
	if after.Policy.Loosens(before.Policy) {
		ways = append(ways, fmt.Sprintf("loosen the policy from %s to %s", describePolicy(before.Policy), describePolicy(after.Policy)))
	}
	// The first release offered this without a reason, so only a rack with a policy asks for one.
	if after.MaxNodeIncrease > before.MaxNodeIncrease && before.Policy != (rack.Policy{}) {
		ways = append(ways, fmt.Sprintf("raise max_node_increase from %d to %d", before.MaxNodeIncrease, after.MaxNodeIncrease))
	}
	if maps.Equal(before.Labels, after.Labels) {
		return ways
	}
	left := slices.DeleteFunc(freeze.Selecting(tx.Freezes, before.Labels), func(f rack.Freeze) bool { return freeze.Selector(f)(after.Labels) })
	if len(left) > 0 {
		return append(ways, "take the rack out of freeze "+wording.Some(freeze.Names(left)))
	}
	if hold := freeze.On(tx.Freezes, before.Labels, tx.Now); hold.Frozen() {
		return append(ways, "relabel the rack during freeze "+wording.Some(freeze.Names(hold.Freezes)))
	}
	return ways
}

// guardsOf names the locked rack's policy and freezes, which it would be rid of if it were removed and registered again.
func guardsOf(tx *store.RackTx) (guards []string) {
	if policy := tx.Rack.Policy; policy != (rack.Policy{}) {
		guards = append(guards, "the policy "+describePolicy(policy))
	}
	if freezes := freeze.Selecting(tx.Freezes, tx.Rack.Labels); len(freezes) > 0 {
		guards = append(guards, "freeze "+wording.Some(freeze.Names(freezes)))
	}
	return guards
}
