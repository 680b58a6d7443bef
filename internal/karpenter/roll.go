package karpenter

import (
	"fmt"
	"slices"
	"strings"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/rack"
)

// Drifts reports whether the node's labels fail the pool's requirements, so that Karpenter would
// replace it. Karpenter replaces nothing for requirements that it cannot read.
func Drifts(pool rack.Object, node k8s.Node) bool {
	listed := asList(document.At(clone(document.At(pool.Spec, "template", "spec")), "requirements"))
	// Karpenter's scheduling code panics on a Gt with no value.
	if slices.ContainsFunc(listed, func(item any) bool { return requirementProblems(item) != nil }) {
		return false
	}
	var requirements []karpv1.NodeSelectorRequirementWithMinValues
	if decodeInto(listed, &requirements) != nil {
		return false
	}
	wanted := scheduling.NewNodeSelectorRequirementsWithMinValues(requirements...)
	return !scheduling.NewLabelRequirements(node.Labels).IsCompatible(wanted)
}

// Pace says how fast the pool's budgets let Karpenter replace drifted nodes, as a phrase such as
// "at most 10% of the nodes at a time".
func Pace(pool rack.Object) string {
	var always, scheduled []string
	for _, budget := range asList(document.At(Defaulted(pool).Spec, "disruption", "budgets")) {
		if reasons := document.At(budget, "reasons"); reasons != nil && !slices.Contains(asList(reasons), any("Drifted")) {
			continue
		}
		allowed := allowance(scalarText(document.At(budget, "nodes")))
		if schedule := document.Text(budget, "schedule"); schedule != "" {
			scheduled = append(scheduled, fmt.Sprintf("%s for %s from each %q (UTC)", allowed, document.Text(budget, "duration"), schedule))
		} else {
			always = append(always, allowed)
		}
	}
	switch {
	case always != nil:
		return strings.Join(slices.Concat(always, scheduled), ", and ")
	case scheduled != nil:
		return strings.Join(scheduled, ", and ") + ", with no cap at other times"
	default:
		return "all at once, since no budget covers drift"
	}
}

func allowance(nodes string) string {
	switch {
	case strings.Trim(nodes, "0%") == "":
		return "no nodes"
	case strings.HasSuffix(nodes, "%"):
		return "at most " + nodes + " of the nodes at a time"
	case nodes == "1":
		return "at most 1 node at a time"
	default:
		return "at most " + nodes + " nodes at a time"
	}
}
