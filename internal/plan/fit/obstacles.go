package fit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
)

// findObstacle returns the reason why a pod of the class certainly has no node, or Doubtful if there is none.
func (j *judge) findObstacle(c *class) (Outcome, string) {
	if reason := j.pinned(c); reason != "" {
		return Pinned, reason
	}
	if reason := j.tooLarge(c); reason != "" {
		return NoRoom, reason
	}
	// Pods that run to completion can run one after another.
	if c.pods[0].Ends {
		return Doubtful, c.doubt
	}
	for _, r := range c.rules {
		if reason := j.tooFewDomains(c, r); reason != "" && r.spread != nil {
			return Skewed, reason
		} else if reason != "" {
			return Crowded, reason
		}
	}
	if reason := j.tooMany(c); reason != "" {
		return NoRoom, reason
	}
	return Doubtful, c.doubt
}

// pinned says why nothing that remains would take the pod, however much room it had.
func (j *judge) pinned(c *class) string {
	if len(c.open) > 0 {
		return ""
	}
	taints := map[string]bool{}
	for _, p := range j.pools {
		if offer := c.offer(p); offer.Matches && offer.Taint == "" {
			return ""
		} else if offer.Matches {
			taints[offer.Taint] = true
		}
	}
	for _, s := range j.sets {
		if s.wave == 0 && c.matches[s.id] != no {
			taints[foresight.Untolerated(s.Spec.Taints, c.needs.Tolerations)] = true
		}
	}
	wants, untolerated := describeNeeds(c.needs), strings.Join(slices.Sorted(maps.Keys(taints)), " or ")
	switch {
	case wants == "" && untolerated == "":
		return "no node, group or pool remains"
	case wants == "":
		return "all that remains has a taint that it does not tolerate: " + untolerated
	case untolerated == "":
		return "no node, group or pool that remains matches " + wants
	}
	return "all that remains and matches " + wants + " has a taint that it does not tolerate: " + untolerated
}

func describeNeeds(needs k8s.Needs) string {
	var selector, terms, parts []string
	for _, key := range slices.Sorted(maps.Keys(needs.NodeSelector)) {
		selector = append(selector, key+"="+needs.NodeSelector[key])
	}
	if len(selector) > 0 {
		parts = append(parts, "its node selector "+strings.Join(selector, ","))
	}
	if needs.NodeAffinity != nil {
		for _, term := range needs.NodeAffinity.NodeSelectorTerms {
			var all []string
			for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				all = append(all, strings.TrimSuffix(fmt.Sprintf("%s %s %v", r.Key, r.Operator, r.Values), " []"))
			}
			terms = append(terms, strings.Join(all, " and "))
		}
		parts = append(parts, fmt.Sprintf("its required node affinity %.300s", strings.Join(terms, " or ")))
	}
	return strings.Join(parts, " and ")
}

// room is the most that one of the node set's nodes could free for a pod of that priority.
func (s *nodeSet) room(priority int32) amounts {
	if s.rooms[priority] == nil {
		room := slices.Clone(s.most)
		for _, r := range s.residents {
			if !r.guessed && outlasts(r.Pod, priority) {
				room.subtract(r.requests)
			}
		}
		if s.rooms == nil {
			s.rooms = map[int32]amounts{}
		}
		s.rooms[priority] = room
	}
	return s.rooms[priority]
}

// tooLarge says why nothing could hold the pod even if no other pod moved.
func (j *judge) tooLarge(c *class) string {
	if len(j.openPools(c)) > 0 {
		return ""
	}
	largest := make(amounts, len(j.resources))
	for _, s := range c.open {
		room := s.room(c.needs.Priority)
		if room.holds(c.requests) > 0 {
			return ""
		}
		for i := range largest {
			largest[i] = max(largest[i], room[i])
		}
	}
	reason := "no node that remains and suits it has room for all of its requests"
	for i, request := range c.requests {
		if request > largest[i] {
			reason = fmt.Sprintf("it needs %s, and no node that remains and suits it has that much free", j.resources.describe(i, request))
		}
	}
	if len(c.open) == 0 {
		reason = "no node that remains suits it"
	}
	for _, p := range j.pools {
		if offer := c.offer(p); offer.Matches && offer.Taint == "" {
			reason += ", and " + offer.NoRoom
		}
	}
	return reason
}

// tooMany says why the pods cannot all fit, together with the others that can go nowhere else.
func (j *judge) tooMany(c *class) string {
	pools, priority := j.openPools(c), c.needs.Priority
	// capacityFor is how many pods with those requests fit on the node sets.
	capacityFor := func(requests amounts) (count float64) {
		for _, s := range c.open {
			count += float64(s.count) * s.room(priority).holds(requests)
		}
		return count
	}
	where := "the nodes that remain and suit it"
	if len(pools) > 0 {
		where += ", with what the limits of pool " + strings.Join(poolNames(pools), " and ") + " allow,"
	}

	own := capacityFor(c.requests)
	for _, p := range pools {
		most := unbounded
		for limit, share := range c.offer(p).Share {
			if share > 0 {
				const roundingError = 1e-6
				most = min(most, math.Floor(p.left[limit]/share+roundingError))
			}
		}
		own += most
	}
	if own < float64(len(c.pods)) {
		return fmt.Sprintf("%d such pods have to move, and %s have room for %.0f", len(c.pods), where, own)
	}

	competitors := j.competitorsOf(c, pools)
	for i, request := range c.requests {
		if request == 0 {
			continue
		}
		var total, asLarge, free, launched float64
		for _, competitor := range competitors {
			total += float64(len(competitor.pods)) * competitor.requests[i]
			if competitor.requests[i] >= request {
				asLarge += float64(len(competitor.pods))
			}
		}
		for _, s := range c.open {
			free += float64(s.count) * max(0, s.room(priority)[i])
		}
		for _, p := range pools {
			left, limited := p.left[j.resources[i]]
			if launched += left; !limited {
				launched = unbounded
			}
		}
		if total > free+launched {
			return fmt.Sprintf("the pods that have to move there need %s, and %s have %s free", j.resources.describe(i, total), where, j.resources.describe(i, free+launched))
		}
		only := make(amounts, len(c.requests))
		only[i] = request
		if most := capacityFor(only) + math.Floor(launched/request); asLarge > most {
			return fmt.Sprintf("%.0f pods that need at least %s each have to move, and %s have room for %.0f", asLarge, j.resources.describe(i, request), where, most)
		}
	}
	return ""
}

func poolNames(pools []*pool) (names []string) {
	for _, p := range pools {
		names = append(names, p.name)
	}
	return names
}

// competitorsOf are the classes that can go only where c can, and can take no room there that c could not.
func (j *judge) competitorsOf(c *class, pools []*pool) (competitors []*class) {
	confined := map[*filter]bool{}
	for _, other := range j.classes {
		if other.pods[0].Ends || other.needs.Priority > c.needs.Priority {
			continue
		}
		within, known := confined[other.filter]
		if !known {
			within = !slices.ContainsFunc(other.open, func(s *nodeSet) bool { return !c.allows(s) })
			confined[other.filter] = within
		}
		if within && !slices.ContainsFunc(j.pools, func(p *pool) bool { return !slices.Contains(pools, p) && other.offer(p).Possible() }) {
			competitors = append(competitors, other)
		}
	}
	return competitors
}

// openDomains are all that the class's pods could reach. bounded is false if they cannot be listed.
func (j *judge) openDomains(c *class, r *rule) (domains map[string]bool, bounded bool) {
	domains = map[string]bool{}
	for _, s := range c.open {
		if s.unknown != nil && s.unknown(r.key) || r.spread == nil && s.domain(r.key, 0) == "" {
			return nil, false
		}
		for number := range s.count {
			domains[s.domain(r.key, number)] = true
		}
	}
	for _, p := range j.openPools(c) {
		values, known := c.offer(p).Values(r.key)
		if !known || r.key == corev1.LabelHostname || r.spread == nil && len(values) == 0 {
			return nil, false
		}
		for _, value := range values {
			domains[value] = true
		}
	}
	delete(domains, "")
	return domains, true
}

// tooFewDomains says why the rule leaves fewer places than the class has pods.
func (j *judge) tooFewDomains(c *class, r *rule) string {
	open, bounded := j.openDomains(c, r)
	if !bounded || r.own == 0 {
		return ""
	}
	staying := map[string]int{}
	for _, pod := range r.peers {
		if s := j.setOf[pod.Node]; s.wave == 0 && outlasts(pod, c.needs.Priority) {
			staying[s.domain(r.key, 0)]++
		}
	}
	places := func(each int) (count int) {
		for domain := range open {
			count += max(0, each-staying[domain])
		}
		return count
	}
	if r.spread == nil {
		if places(1) >= r.own {
			return ""
		}
		return fmt.Sprintf("%d of its pods have to move, and its %s leaves room for %d", r.own, r.name, places(1))
	}

	last, highest, found := j.minimumOf(c, r, open)
	if !found {
		return ""
	}
	// No domain ever takes a pod beyond highest+maxSkew, and the one that takes the last pod none beyond last+maxSkew.
	most := max(0, places(highest+int(r.spread.MaxSkew))-(highest-last))
	if most >= r.own {
		return ""
	}
	return fmt.Sprintf("%d of its pods have to move, and its %s leaves room for %d, since nodes that take no pods, such as emptied ones, still count", r.own, r.name, most)
}

// minimumOf bounds a spread constraint's smallest count by a domain that counts although no pod of the
// class can go there: as it is when the last of them moves, and at its highest before that.
func (j *judge) minimumOf(c *class, r *rule, open map[string]bool) (last, highest int, found bool) {
	all, others := map[string]int{}, map[string]int{}
	for _, pod := range r.peers {
		domain := j.setOf[pod.Node].domain(r.key, 0)
		if all[domain]++; j.classOf[pod] != c {
			others[domain]++
		}
	}
	lastWave, lasting := 0, map[string]bool{}
	for _, pod := range c.pods {
		lastWave = max(lastWave, j.setOf[pod.Node].wave)
	}
	// gone reports whether a node may have been terminated by the time that the last of the pods moves.
	gone := func(s *nodeSet) bool { return s.wave > 0 && s.wave < lastWave && slices.Contains(j.Trimmed, s.Name) }
	for _, n := range j.nodes {
		if domain := n.domain(r.key); r.domains[domain] && r.covers(n.set) && !gone(n.set) {
			lasting[domain] = true
		}
	}
	last, highest = math.MaxInt, (len(r.peers)-1)/max(1, len(lasting))
	for _, live := range j.Cluster.Nodes {
		s := j.setOf[live.Name]
		// Karpenter may remove an empty node of a pool at any time.
		if domain := s.domain(r.key, 0); domain != "" && !open[domain] && r.covers(s) && live.Pool() == "" && !live.Deleting && !gone(s) {
			last, highest, found = min(last, others[domain]), min(highest, all[domain]), true
		}
	}
	if !found {
		return 0, 0, false
	}
	if r.key == corev1.LabelHostname { // the node that takes the last pod never had more than it has then
		highest = min(highest, last+int(r.spread.MaxSkew)-1)
	}
	return last, max(last, highest), true
}
