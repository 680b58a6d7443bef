package chaos

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rackd/rackd/internal/k8s"
)

const (
	perZoneParam  = "karpenter_system_node_min_count_per_az"
	overlaysParam = "karpenter_node_overlays_config"
	poolsParam    = "additional_karpenter_nodepools_config"
	enabledParam  = "karpenter_enabled"
	buildParam    = "build_node_enabled"
	diskParam     = "node_disk"
	typeParam     = "node_type"
)

// The kinds of change that set no parameter.
const (
	trimKind = "trim"
	rollKind = "roll"
)

var systemNodes = []k8s.Toleration{{Key: "convox.io/system-node", Operator: "Exists"}}

// change is one thing that a user does. It is valid whatever came before it.
type change struct {
	kind, param, value string
	// trim removes the surplus nodes, after setting param if there is one. roll moves to the newest release.
	trim, roll bool
	// cancel asks to take the change back, cancelAfter after it was accepted.
	cancel      bool
	cancelAfter time.Duration
	// hurried sends the next change without waiting for this one, so that it queues.
	hurried bool
}

// menu has each parameter's values, the one that a rack starts with first, in canonical form.
var menu = []struct {
	kind, param string
	weight      int
	values      []string
}{
	{"resize", perZoneParam, 6, []string{"1", "2", "3"}},
	{kind: trimKind, weight: 3},
	{kind: rollKind, weight: 1},
	{"overlays", overlaysParam, 4, []string{"", overlays("g6f"), overlays("g5"), overlays("g6f", "g5")}},
	{"replacement", diskParam, 2, []string{"20", "30", "40"}},
	{"replacement", typeParam, 2, []string{"t3.small", "t3.medium", "m5.large"}},
	{"pools", poolsParam, 2, []string{"", `[{"name":"batch"}]`, `[{"name":"batch"},{"name":"jobs"}]`}},
	{"build group", buildParam, 1, []string{"false", "true"}},
	{"Karpenter off or on", enabledParam, 1, []string{"true", "false"}},
}

func overlays(families ...string) string {
	list := ""
	for _, family := range families {
		list += fmt.Sprintf(`,{"name":%[1]q,"weight":10,"requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":[%[1]q]}],"priceAdjustment":"-10%%"}`, family)
	}
	return "[" + list[1:] + "]"
}

// script draws one user's changes. Each asks for another value than the last one did.
func script(random *rand.Rand, length int) []change {
	var hat []int
	for i, item := range menu {
		for range item.weight {
			hat = append(hat, i)
		}
	}
	last := make([]int, len(menu))
	changes := make([]change, length)
	for n := range changes {
		i := hat[random.IntN(len(hat))]
		item := menu[i]
		// Karpenter does not stay off for long, since most changes would then be only stored.
		if off := len(menu) - 1; last[off] != 0 && random.IntN(2) == 0 {
			i, item = off, menu[off]
		}
		next := change{
			kind: item.kind, param: item.param, trim: item.kind == trimKind, roll: item.kind == rollKind,
			cancel: random.IntN(5) == 0, cancelAfter: between(random, 0, time.Second), hurried: random.IntN(4) == 0,
		}
		if item.param != "" {
			last[i] = (last[i] + 1 + random.IntN(len(item.values)-1)) % len(item.values)
			next.value = item.values[last[i]]
		}
		if item.param == perZoneParam && random.IntN(2) == 0 {
			next.kind, next.trim = "resize with a trim", true
		}
		if next.trim { // so that some cancels come after a node has gone
			next.cancelAfter *= 3
		}
		changes[n] = next
	}
	return changes
}
