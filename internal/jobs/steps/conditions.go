package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// registrationHealthy is a pool's condition about past launches. It is no part of Ready.
const registrationHealthy = "NodeRegistrationHealthy"

// usualCauses are the failures that Karpenter only logs, and sets no condition to False for.
var usualCauses = map[rack.Kind]string{
	rack.KindNodeClass: "The usual causes are an AMI alias whose version does not exist, a missing node role, a launch that EC2 refuses " +
		"(such as a root disk smaller than the AMI), a permission that the controller lacks, and a controller that is not running",
	rack.KindNodePool: "The usual cause is a controller that is not running",
	rack.KindNodeOverlay: "The usual causes are a NodeOverlay feature gate that is off, a pool whose EC2NodeClass has no subnets, " +
		"and a controller that is not running",
}

// undecided names the conditions that are Unknown, or that date from an earlier generation.
func undecided(object rack.Object) string {
	var found []string
	for _, condition := range object.Conditions {
		switch {
		case condition.Type == registrationHealthy:
		case condition.Generation != object.Generation:
			found = append(found, fmt.Sprintf("%s is stale (%s at generation %d, and the object is at %d)",
				condition.Type, condition.Status, condition.Generation, object.Generation))
		case condition.Status == "Unknown":
			found = append(found, describeCondition(condition))
		}
	}
	if len(found) == 0 {
		return "it has no Ready condition"
	}
	return strings.Join(found, "; ")
}

func describeCondition(condition rack.Condition) string {
	return condition.Type + " is " + condition.Status + " (" + strings.Trim(condition.Reason+": "+condition.Message, ": ") + ")"
}

// launchProblem is why one of the named pools can launch no node, although Karpenter calls it Ready.
func (t *Turn) launchProblem(ctx context.Context, names []string) (string, error) {
	if len(names) == 0 {
		return "", nil
	}
	pools, err := t.objects[rack.KindNodePool]()
	if err != nil {
		return "", err
	}
	classes, err := t.objects[rack.KindNodeClass]()
	if err != nil {
		return "", err
	}
	types, err := t.AWS.InstanceTypes(ctx)
	if err != nil {
		return "", err
	}
	for _, pool := range pools {
		i := slices.IndexFunc(classes, func(class rack.Object) bool { return class.Name == pool.ClassName() })
		if i < 0 || !slices.Contains(names, pool.Name) {
			continue
		}
		if problem := foresight.LaunchProblem(pool, classes[i], types); problem != nil {
			return problem.Message + "; " + problem.Remedy, nil
		}
	}
	return "", nil
}

// rejectionOf is why Karpenter refuses the object's current generation, if it does.
func rejectionOf(object rack.Object) string {
	if object.Ready() {
		return ""
	}
	var reasons []string
	for _, condition := range object.Conditions {
		if condition.Status == "False" && condition.Generation == object.Generation && condition.Type != registrationHealthy {
			reasons = append(reasons, describeCondition(condition))
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	return "Karpenter does not accept " + object.ID() + ": " + strings.Join(reasons, "; ")
}
