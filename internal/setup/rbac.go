package setup

// Rule is one rule of rackd's RBAC.
type Rule struct {
	Group                   string
	Resources, Names, Verbs []string
	// Namespace is where rackd uses it. Empty means everywhere.
	Namespace string
	// NeededFor completes the sentence "rackd needs it for".
	NeededFor string
}

const systemNamespace = "kube-system"

// InRole reports whether the Role in kube-system grants the rule. The ClusterRole grants the others,
// since no other namespace is sure to exist.
func (r Rule) InRole() bool { return r.Namespace == systemNamespace }

// Rules lists what rackd does in a cluster.
func Rules(cluster string) []Rule {
	list, manage := []string{"list"}, []string{"get", "list", "create", "patch", "delete"}
	return []Rule{
		{Resources: []string{"nodes"}, Verbs: []string{"list", "patch"}, NeededFor: "counting and draining nodes"},
		{Resources: []string{"pods"}, Verbs: []string{"get", "list"}, NeededFor: "drains"},
		{Resources: []string{"pods/eviction"}, Verbs: []string{"create"}, NeededFor: "drains"},
		{Resources: []string{"services"}, Verbs: list, NeededFor: "finding load balancers to wait for before it deletes nodes"},
		{Group: "policy", Resources: []string{"poddisruptionbudgets"}, Verbs: list, NeededFor: "drains"},
		{Group: "apps", Resources: []string{"deployments", "statefulsets", "daemonsets"}, Verbs: list, NeededFor: "drains"},
		{Group: "batch", Resources: []string{"jobs"}, Verbs: list, NeededFor: "finding the Jobs that an eviction would fail"},
		{Group: "karpenter.sh", Resources: []string{"nodeclaims"}, Verbs: list, NeededFor: "following Karpenter's nodes"},
		{Group: "karpenter.sh", Resources: []string{"nodepools", "nodeoverlays"}, Verbs: manage, NeededFor: "managing Karpenter's objects"},
		{Group: "karpenter.k8s.aws", Resources: []string{"ec2nodeclasses"}, Verbs: manage, NeededFor: "managing Karpenter's objects"},
		{
			Group: "apps", Resources: []string{"deployments"}, Names: []string{"api"}, Verbs: []string{"get"},
			Namespace: cluster + "-system", NeededFor: "finding out whether Convox runs on the cluster",
		},
		{
			Group: "apps", Resources: []string{"deployments"}, Names: []string{"karpenter", "cluster-autoscaler"}, Verbs: []string{"get", "patch"},
			Namespace: systemNamespace, NeededFor: "reading and changing the settings of Karpenter and Cluster Autoscaler",
		},
	}
}

// Rules lists what rackd does in the rack's cluster.
func (v view) Rules() []Rule { return Rules(v.Cluster) }
