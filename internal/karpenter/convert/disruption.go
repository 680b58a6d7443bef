package convert

import (
	"fmt"
	"math"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/params"
)

const (
	whenUnderutilized = "WhenUnderutilized" // v1beta1's name for WhenEmptyOrUnderutilized

	policyPath = "nodePool.disruption.consolidationPolicy"
	afterPath  = "nodePool.disruption.consolidateAfter"
	expiryPath = nodeSpec + "expireAfter"

	forcefulExpiry = "In v1, expiry ignores budgets and does not wait for a replacement node."
)

func (c *converter) disruption(p part) {
	// The CDK's type spans two generations of Karpenter; a disruption block means the later.
	alpha := p.form == provisioner || p.form == cdkPool && !p.spec.has("disruption")
	c.expiry(p)
	c.consolidation(p)
	c.move(p.spec.take("disruption.budgets"), "nodePool.disruption.budgets")

	switch {
	case alpha:
		c.fill(expiryPath, karpv1.Never, "Without ttlSecondsUntilExpired nodes never expired; v1 would expire them after 720h.")
		const why = "With neither consolidation nor ttlSecondsAfterEmpty, nodes were never removed; v1 would consolidate them at once."
		c.fill(afterPath, karpv1.Never, why)
		c.fill(policyPath, params.WhenEmpty, why)
	case p.form != v1Pool || p.whole:
		const why = "It was the source's default, and the rack's own parameter would otherwise apply."
		c.fill(policyPath, params.WhenEmptyOrUnderutilized, why)
		c.fill(afterPath, "0s", why)
		c.fill(expiryPath, "720h", why+" "+forcefulExpiry)
	}
	if (alpha || p.whole) && c.at("nodePool.disruption.budgets") == nil {
		c.note(defaulted, "", "nodePool.disruption.budgets", "The source has no budgets; "+c.setting(params.PoolBudget.Name, params.FieldBudget.Name)+" applies.")
	}
}

func (c *converter) expiry(p part) {
	ttl, after := p.spec.take("ttlSecondsUntilExpired"), c.either(p.spec, "template.spec.expireAfter", "disruption.expireAfter")
	switch {
	case ttl.present() && after.present():
		c.exclusive(after, ttl)
	case ttl.present():
		c.rewrite(ttl, expiryPath, c.seconds(ttl), forcefulExpiry)
	case after.present() && p.form != v1Pool && after.value != karpv1.Never:
		c.rewrite(after, expiryPath, c.shape(after, expiryPath), forcefulExpiry)
	default:
		c.move(after, expiryPath)
	}
}

func (c *converter) consolidation(p part) {
	enabled, ttl := p.spec.take("consolidation.enabled"), p.spec.take("ttlSecondsAfterEmpty")
	policy, after := p.spec.take("disruption.consolidationPolicy"), p.spec.take("disruption.consolidateAfter")
	on, _ := scalar[bool](c, enabled)
	if enabled.present() && !on {
		c.drop(enabled.path, "Off was the default.")
	}
	replacement := policy
	if !replacement.present() {
		replacement = after
	}
	switch {
	case on && ttl.present():
		c.exclusive(enabled, ttl)
	case on && replacement.present():
		c.exclusive(replacement, enabled)
	case ttl.present() && replacement.present():
		c.exclusive(replacement, ttl)
	case on:
		c.rewrite(enabled, policyPath, params.WhenEmptyOrUnderutilized, "")
		c.fill(afterPath, "0s", "Consolidation did not wait.")
	case ttl.present():
		c.rewrite(ttl, afterPath, c.seconds(ttl), "")
		c.fill(policyPath, params.WhenEmpty, "ttlSecondsAfterEmpty removed only empty nodes.")
	case enabled.present() && !replacement.present():
		c.fill(afterPath, karpv1.Never, "Consolidation was off; v1 would consolidate at once.")
	default:
		c.policy(p, policy, after)
	}
}

func (c *converter) policy(p part, policy, after field) {
	underutilized := policy.value == whenUnderutilized || !policy.present() && p.form != v1Pool
	// v1beta1 allowed Never there, as the way to turn consolidation off.
	if underutilized && p.form != v1Pool && after.present() && after.value != karpv1.Never {
		c.Fail(after.path, "consolidateAfter cannot be set when consolidationPolicy is WhenUnderutilized, which is the default; "+
			"remove it, or use WhenEmpty")
	}
	if policy.value == whenUnderutilized {
		c.rewrite(policy, policyPath, params.WhenEmptyOrUnderutilized, "WhenUnderutilized is now called WhenEmptyOrUnderutilized.")
	} else {
		c.move(policy, policyPath)
	}
	c.move(after, afterPath)
}

// seconds reads a count of seconds as a duration.
func (c *converter) seconds(f field) string {
	n, ok := scalar[int64](c, f)
	if ok && (n < 0 || n > math.MaxInt64/int64(time.Second)) {
		c.Fail(f.path, "%d is not a number of seconds between 0 and 292 years", n)
	}
	return fmt.Sprintf("%ds", n)
}
