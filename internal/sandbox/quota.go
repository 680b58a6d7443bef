package sandbox

import (
	"cmp"
	"net/http"
)

const (
	groupQuotaCode    = "L-6D54EA21"
	defaultGroupQuota = 30
)

// SetGroupQuota sets how many node groups each cluster in this one's account and region may have.
func (c *Cluster) SetGroupQuota(groups int) {
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	c.sandbox.region(c.key.place).GroupQuota = groups
	c.sandbox.changed()
}

func (c *Cluster) groupQuota() int {
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	return c.sandbox.region(c.key.place).groupQuota()
}

func (r *regionState) groupQuota() int { return cmp.Or(r.GroupQuota, defaultGroupQuota) }

func (s *Sandbox) getServiceQuota(call *rpc) (reply, *refusal) {
	if call.input.ServiceCode != "eks" || call.input.QuotaCode != groupQuotaCode {
		return nil, refuse(http.StatusBadRequest, "NoSuchResourceException", "The request failed because the specified quota does not exist.")
	}
	return object{"Quota": object{"ServiceCode": "eks", "QuotaCode": groupQuotaCode, "Value": call.region.groupQuota()}}, nil
}
