package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan/fit"
	"github.com/rackd/rackd/internal/rack"
)

// puzzle is a small drain: the first nodes go, and the others stay.
type puzzle struct {
	drained int
	nodes   []k8s.Node
	pods    []k8s.Pod
}

func cores(n int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(n), resource.DecimalSI), corev1.ResourcePods: resource.MustParse("99")}
}

func newPuzzle(random *rand.Rand) puzzle {
	p := puzzle{drained: 1 + random.IntN(3)}
	for i := range p.drained + 1 + random.IntN(3) {
		name := fmt.Sprint(i)
		p.nodes = append(p.nodes, k8s.Node{
			Name: name, Ready: true, Allocatable: cores(2 + random.IntN(8)),
			Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: fmt.Sprint(random.IntN(3))},
		})
	}
	for _, app := range []string{"a", "b"} {
		own := &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
		key := []string{corev1.LabelHostname, corev1.LabelTopologyZone}[random.IntN(2)]
		needs := k8s.Needs{Requests: corev1.ResourceList{corev1.ResourceCPU: cores(random.IntN(4))[corev1.ResourceCPU]}}
		switch random.IntN(5) {
		case 0, 1:
			needs.Spread = []corev1.TopologySpreadConstraint{{MaxSkew: 1 + random.Int32N(2), TopologyKey: key, LabelSelector: own}}
		case 2:
			needs.AntiAffinity = []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: own}}
		case 3:
			needs.NodeSelector = map[string]string{corev1.LabelTopologyZone: fmt.Sprint(random.IntN(3))}
		}
		for i := range random.IntN(6) {
			p.pods = append(p.pods, k8s.Pod{
				Name: fmt.Sprint(app, i), Node: fmt.Sprint(random.IntN(len(p.nodes))), Labels: own.MatchLabels,
				Owner: k8s.Owner{Kind: "Deployment", Name: app}, Needs: needs,
			})
		}
	}
	return p
}

func (p puzzle) node(pod k8s.Pod) int {
	return slices.IndexFunc(p.nodes, func(node k8s.Node) bool { return node.Name == pod.Node })
}

// takes applies the scheduler's filters, for a pod that is on no node.
func (p puzzle) takes(node k8s.Node, pod k8s.Pod) bool {
	peers := func(key, domain string) (count int32) {
		for _, other := range p.pods {
			if other.Node != "" && other.Owner == pod.Owner && p.nodes[p.node(other)].Labels[key] == domain {
				count++
			}
		}
		return count
	}
	free := node.Allocatable.Cpu().Value()
	for _, other := range p.pods {
		if other.Node == node.Name {
			free -= other.Requests.Cpu().Value()
		}
	}
	request := pod.Requests.Cpu().Value()
	ok := request == 0 || request <= free
	for key, value := range pod.NodeSelector {
		ok = ok && node.Labels[key] == value
	}
	for _, term := range pod.AntiAffinity {
		ok = ok && peers(term.TopologyKey, node.Labels[term.TopologyKey]) == 0
	}
	for _, spread := range pod.Spread {
		for _, other := range p.nodes {
			key := spread.TopologyKey
			ok = ok && peers(key, node.Labels[key])+1-peers(key, other.Labels[key]) <= spread.MaxSkew
		}
	}
	return ok
}

// solvable tries every order of evictions, and every choice of the scheduler.
func (p puzzle) solvable(seen map[string]bool) bool {
	var state string
	for _, pod := range p.pods {
		state += pod.Node + ","
	}
	if seen[state] {
		return false
	}
	seen[state] = true
	done := true
	for i, pod := range p.pods {
		var moves []string
		if pod.Node == "" {
			for _, node := range p.nodes[p.drained:] {
				if p.takes(node, pod) {
					moves = append(moves, node.Name)
				}
			}
		} else if moves = []string{""}; p.node(pod) >= p.drained {
			continue
		}
		done = false
		for _, to := range moves {
			p.pods[i].Node = to
			solved := p.solvable(seen)
			if p.pods[i].Node = pod.Node; solved {
				return true
			}
		}
	}
	return done
}

func TestACertainVerdictHoldsInEveryOrderAndSilenceInSome(t *testing.T) {
	t.Parallel()
	random, outcomes := rand.New(rand.NewPCG(1, 2)), map[fit.Outcome]int{}
	for range 1500 {
		p := newPuzzle(random)
		var evicted []*k8s.Pod
		for i, pod := range p.pods {
			if p.node(pod) < p.drained {
				evicted = append(evicted, &p.pods[i])
			}
		}
		if len(evicted) > 6 {
			continue
		}
		verdicts := fit.Judge(fit.Input{Cluster: rack.Cluster{Nodes: p.nodes, Pods: p.pods}, Waves: [][]k8s.Node{p.nodes[:p.drained]}}, evicted)
		solvable := p.solvable(map[string]bool{})
		require.True(t, solvable || len(verdicts) > 0, "%+v", p)
		for _, verdict := range verdicts {
			outcomes[verdict.Outcome]++
			require.False(t, solvable && verdict.Outcome != fit.Doubtful, "%s: %+v", verdict.Reason, p)
		}
	}
	require.Len(t, outcomes, 5)
	t.Log(outcomes)
}
