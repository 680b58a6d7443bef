package steps

import (
	"context"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// verdictPolls is how long a failed condition must last. The controller may have judged an object
// between the writes of two that belong together.
const verdictPolls = 5

func (applyObject) check(_ context.Context, t *Turn) (bool, error) {
	change := t.Step.Object
	if change.NoWait {
		return true, nil
	}
	id := change.Object.ID()
	peers, err := t.objects[change.Object.Kind]()
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(peers, func(peer rack.Object) bool { return peer.Name == change.Object.Name })
	if i < 0 {
		return false, fail(rack.FailureNotReady, "%s was deleted by someone else while rackd waited for it", id)
	}

	complaint := complaintOf(peers[i])
	for _, peer := range peers {
		// Of two overlays in conflict, the one that loses need not be the one that changed.
		if complaint == "" && peer.InConflict() && !slices.Contains(change.Conflicted, peer.Name) {
			complaint = complaintOf(peer)
		}
	}
	switch {
	case complaint != "" && t.lasted(verdictPolls):
		return false, fail(rack.FailureNotReady, "%s", complaint)
	case complaint != "":
		return t.wait("%s", complaint)
	case peers[i].Ready():
		return true, nil
	}
	t.resetClock()
	return t.wait("waiting for Karpenter to report %s Ready", id)
}

// complaintOf is why Karpenter refuses the object's current generation, if it does.
func complaintOf(object rack.Object) string {
	if object.Ready() {
		return ""
	}
	var reasons []string
	for _, condition := range object.Conditions {
		// NodeRegistrationHealthy speaks of past launches, and is no part of Ready.
		if condition.Status == "False" && condition.Generation == object.Generation && condition.Type != "NodeRegistrationHealthy" {
			reasons = append(reasons, condition.Type+" is False ("+strings.Trim(condition.Reason+": "+condition.Message, ": ")+")")
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	return "Karpenter does not accept " + object.ID() + ": " + strings.Join(reasons, "; ")
}
