package fit

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/k8s"
)

// rule limits how many of some pods, its peers, a topology domain may have: a hard spread
// constraint, a term of required anti-affinity, or a host port.
type rule struct {
	name  string // for messages
	key   string // the label whose values are the domains
	peers []*k8s.Pod
	own   int            // how many pods of the rule's class are among them
	count map[string]int // of the peers that stay, and those that the simulation has placed

	// The rest is set only for a spread constraint.
	spread  *corev1.TopologySpreadConstraint
	filter  *filter
	domains map[string]bool // those of the nodes that are there, drained or not
}

func (j *judge) addRules(c *class) {
	first := c.pods[0]
	for i, constraint := range c.needs.Spread {
		selector := selectorOf(constraint.LabelSelector)
		for _, key := range constraint.MatchLabelKeys {
			if same, err := labels.NewRequirement(key, selection.Equals, []string{first.Labels[key]}); err == nil && first.Labels[key] != "" {
				selector = selector.Add(*same)
			}
		}
		r := &rule{name: "topology spread by " + constraint.TopologyKey, key: constraint.TopologyKey, spread: &c.needs.Spread[i], filter: c.filter}
		r.peers = slices.DeleteFunc(j.selected(first.Namespace, selector), func(pod *k8s.Pod) bool { return !r.covers(j.setOf[pod.Node]) })
		r.domains = j.domainsOf(r)
		j.addRule(c, r)
	}
	for _, term := range c.needs.AntiAffinity {
		r := &rule{name: "required anti-affinity by " + term.TopologyKey, key: term.TopologyKey}
		namespaces := term.Namespaces
		// Namespaces' labels are not read, so a selector counts only if it takes them all, and then only for the pod's own.
		if all := term.NamespaceSelector; all == nil && len(namespaces) == 0 || all != nil && selectorOf(all).Empty() {
			namespaces = []string{first.Namespace}
		}
		for _, namespace := range namespaces {
			r.peers = append(r.peers, j.selected(namespace, selectorOf(term.LabelSelector))...)
		}
		j.addRule(c, r)
	}
	if c.needs.HostPort {
		j.addRule(c, &rule{name: "host port", key: corev1.LabelHostname, peers: c.pods})
	}
}

func (j *judge) addRule(c *class, r *rule) {
	r.count = map[string]int{}
	for _, pod := range r.peers {
		if j.classOf[pod] == c {
			r.own++
		}
		if s := j.setOf[pod.Node]; s.wave > 0 {
			j.counted[pod] = append(j.counted[pod], r)
		} else if domain := s.domain(r.key, 0); domain != "" {
			r.count[domain]++
		}
	}
	if r.own > 0 && r.key == corev1.LabelHostname && r.spread == nil {
		c.alone = true
	}
	c.rules = append(c.rules, r)
}

func selectorOf(written *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// covers reports whether the rule counts the node set and its pods.
func (r *rule) covers(s *nodeSet) bool {
	key := r.domainsKey()
	return r.spread == nil || (!key.byAffinity || r.filter.matches[s.id] != no) && (!key.byTaints || r.filter.tolerated[s.id])
}

// domainsKey is what, beside a pod's filter, decides the domains of a spread constraint.
type domainsKey struct {
	label                string
	byAffinity, byTaints bool
}

func (r *rule) domainsKey() domainsKey {
	if r.spread == nil {
		return domainsKey{}
	}
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	return domainsKey{r.key, ptr.Deref(r.spread.NodeAffinityPolicy, honor) == honor, ptr.Deref(r.spread.NodeTaintsPolicy, ignore) == honor}
}

func (j *judge) domainsOf(r *rule) map[string]bool {
	key := r.domainsKey()
	if r.filter.domains[key] == nil {
		domains := map[string]bool{}
		for _, n := range j.nodes {
			if domain := n.domain(r.key); domain != "" && r.covers(n.set) {
				domains[domain] = true
			}
		}
		r.filter.domains[key] = domains
	}
	return r.filter.domains[key]
}

// ceiling is the most peers that a domain may have and still take the pod.
func (r *rule) ceiling() int {
	if r.spread == nil {
		return 0
	}
	fewest := math.MaxInt32
	if len(r.domains) < int(ptr.Deref(r.spread.MinDomains, 1)) {
		fewest = 0
	}
	for domain := range r.domains {
		if fewest = min(fewest, r.count[domain]); fewest == 0 {
			break
		}
	}
	return fewest + int(r.spread.MaxSkew) - min(r.own, 1)
}

// admits reports whether the domain may take the pod. A node without the label is in no domain.
func (r *rule) admits(domain string, ceiling int) bool {
	if domain == "" {
		return r.spread == nil
	}
	return r.count[domain] <= ceiling
}

// podIndex holds the scheduled pods by namespace, and by namespace and label.
type podIndex map[indexKey][]*k8s.Pod

type indexKey struct{ namespace, label, value string }

// selected are the scheduled pods of a namespace that match.
func (j *judge) selected(namespace string, selector labels.Selector) []*k8s.Pod {
	if j.index == nil {
		j.index = podIndex{}
		for _, s := range j.sets[:len(j.Cluster.Nodes)] {
			for _, r := range s.residents {
				all := indexKey{namespace: r.Namespace}
				j.index[all] = append(j.index[all], r.Pod)
				for label, value := range r.Labels {
					key := indexKey{r.Namespace, label, value}
					j.index[key] = append(j.index[key], r.Pod)
				}
			}
		}
	}
	candidates := j.index[indexKey{namespace: namespace}]
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if value, exact := selector.RequiresExactMatch(requirement.Key()); exact {
			if fewer := j.index[indexKey{namespace, requirement.Key(), value}]; len(fewer) < len(candidates) {
				candidates = fewer
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(pod *k8s.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
}
