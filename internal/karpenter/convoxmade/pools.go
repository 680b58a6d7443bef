package convoxmade

import (
	"cmp"
	"fmt"
	"strings"
)

// nodes is the template of a pool's nodes, as comma-separated lists.
type nodes struct{ pool, labels, taints, expiry, capacityTypes, arch, families, sizes string }

func (n nodes) template() object {
	var requirements, taints []any
	for _, requirement := range [][2]string{
		{"karpenter.sh/capacity-type", cmp.Or(n.capacityTypes, "on-demand")}, {"kubernetes.io/arch", n.arch},
		{"karpenter.k8s.aws/instance-family", n.families}, {"karpenter.k8s.aws/instance-size", n.sizes},
	} {
		if requirement[1] != "" {
			requirements = append(requirements, object{"key": requirement[0], "operator": "In", "values": split(requirement[1])})
		}
	}
	spec := object{
		"expireAfter":  cmp.Or(n.expiry, "720h"),
		"nodeClassRef": object{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": n.pool},
		"requirements": requirements,
	}
	for _, item := range split(n.taints) {
		pair, effect, _ := strings.Cut(fmt.Sprint(item), ":")
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, object{"key": key, "value": value, "effect": effect})
	}
	if taints != nil {
		spec["taints"] = taints
	}
	return object{"metadata": object{"labels": pairs(n.labels, object{"convox.io/nodepool": n.pool})}, "spec": spec}
}

// disruption leaves out the budgets if there are none, and the API server then fills in 10%.
func (r Rack) disruption(policy, after string, budgets ...any) object {
	if schedule := r.Params["karpenter_disruption_block_schedule"]; schedule != "" {
		budgets = append(budgets, object{
			"nodes": "0", "schedule": schedule, "duration": r.Params["karpenter_disruption_block_duration"], "reasons": split("Drifted,Underutilized"),
		})
	}
	disruption := object{"consolidationPolicy": policy, "consolidateAfter": after}
	if budgets != nil {
		disruption["budgets"] = budgets
	}
	return disruption
}

func (r Rack) workloadPool() object {
	policy := "WhenEmptyOrUnderutilized"
	if r.Params["karpenter_consolidation_enabled"] == "false" {
		policy = "WhenEmpty"
	}
	return object{
		"template": nodes{
			pool: "workload", labels: r.Params["karpenter_node_labels"], taints: r.Params["karpenter_node_taints"],
			expiry: r.Params["karpenter_node_expiry"], capacityTypes: r.Params["karpenter_capacity_types"],
			arch:     r.param("karpenter_arch", arch(r.Params["node_type"])),
			families: r.Params["karpenter_instance_families"], sizes: r.Params["karpenter_instance_sizes"],
		}.template(),
		"limits":     object{"cpu": r.param("karpenter_cpu_limit", "100"), "memory": r.param("karpenter_memory_limit_gb", "400") + "Gi"},
		"disruption": r.disruption(policy, r.param("karpenter_consolidate_after", "30s"), object{"nodes": r.param("karpenter_disruption_budget_nodes", "10%")}),
	}
}

func (r Rack) buildPool() object {
	var budgets []any
	if r.from(25, 3) {
		budgets = []any{
			object{"nodes": r.param("karpenter_build_disruption_budget_nodes", "100%"), "reasons": split("Empty")},
			object{"nodes": "10%", "reasons": split("Underutilized,Drifted")},
		}
	}
	return object{
		"template": nodes{
			pool: "build", labels: "convox-build=true," + r.Params["karpenter_build_node_labels"], taints: "dedicated=build:NoSchedule",
			expiry: r.Params["karpenter_node_expiry"], capacityTypes: r.Params["karpenter_build_capacity_types"],
			arch:     arch(r.param("build_node_type", r.Params["node_type"])),
			families: r.param("karpenter_build_instance_families", r.Params["karpenter_instance_families"]),
			sizes:    r.param("karpenter_build_instance_sizes", r.Params["karpenter_instance_sizes"]),
		}.template(),
		"limits":     object{"cpu": r.param("karpenter_build_cpu_limit", "32"), "memory": r.param("karpenter_build_memory_limit_gb", "256") + "Gi"},
		"disruption": r.disruption("WhenEmpty", r.param("karpenter_build_consolidate_after", "60s"), budgets...),
	}
}

func (r Rack) additionalPool(entry map[string]string) object {
	n := nodes{
		pool: entry["name"], labels: entry["labels"], taints: entry["taints"], expiry: entry["node_expiry"],
		capacityTypes: entry["capacity_types"], arch: cmp.Or(entry["arch"], "amd64"),
		families: entry["instance_families"], sizes: entry["instance_sizes"],
	}
	if entry["dedicated"] == "true" {
		n.taints = "dedicated-node=" + n.pool + ":NoSchedule," + n.taints
	}
	if r.from(25, 6) {
		n.expiry = cmp.Or(n.expiry, r.Params["karpenter_node_expiry"])
	}
	spec := object{
		"template": n.template(),
		"limits":   object{"cpu": cmp.Or(entry["cpu_limit"], "100"), "memory": cmp.Or(entry["memory_limit_gb"], "400") + "Gi"},
		"disruption": r.disruption(cmp.Or(entry["consolidation_policy"], "WhenEmptyOrUnderutilized"), cmp.Or(entry["consolidate_after"], "30s"),
			object{"nodes": cmp.Or(entry["disruption_budget_nodes"], "10%")}),
	}
	if weight := number(entry["weight"]); weight != 0 {
		spec["weight"] = weight
	}
	return spec
}
