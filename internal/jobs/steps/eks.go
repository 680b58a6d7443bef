package steps

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// checkUpdate checks the journal's EKS update, of a group or of the cluster. It reports whether no
// update is in flight any more, and as failure why the update did not succeed.
func (t *Turn) checkUpdate(ctx context.Context, group string) (settled bool, failure, err error) {
	journal := t.journal()
	if journal.UpdateID == "" {
		return true, nil, nil
	}
	update, err := t.AWS.Update(ctx, group, journal.UpdateID)
	if cloud.Is(err, cloud.NotFound) {
		// EKS does not know the update, or not yet. The step reads the group again to see whether it took effect.
		journal.UpdateID, journal.Sent = "", false
		return false, nil, nil
	}
	if err != nil || update.Status == rack.UpdateInProgress {
		return false, nil, err
	}
	journal.UpdateID = ""
	if update.Status == rack.UpdateSuccessful {
		return true, nil, nil
	}
	what := "node group " + group
	if group == "" {
		what = "cluster " + t.Access.Cluster
	}
	return true, issueFailure("the update of "+what+" ended "+string(update.Status), update.Errors), nil
}

// staleGrace is how long an issue that predates our write is taken to be history. EKS keeps a
// group DEGRADED until a launch works, so the issue says nothing about our launches at first.
const staleGrace = 15 * time.Minute

// checkHealth fails on the issues that waiting will not heal, and warns of the others.
func (t *Turn) checkHealth(group rack.NodeGroup, stale []rack.Issue) error {
	patient := t.waited() < staleGrace
	for _, issue := range group.Issues {
		if patient && slices.Contains(stale, issue) {
			continue
		}
		if isQuota(issue) || issue.Code == "NodeCreationFailure" {
			return issueFailure("node group "+group.Name+" cannot get its nodes", []rack.Issue{issue})
		}
		t.Emit("issue "+issue.Code, rack.LevelWarning, "node group %s: %s: %s", group.Name, issue.Code, issue.Message)
	}
	if group.Status == rack.GroupCreateFailed || group.Status == rack.GroupDeleting {
		return issueFailure("node group "+group.Name+" is "+string(group.Status), group.Issues)
	}
	return nil
}

// awaitNodes says what a group still lacks, with the issues that EKS last reported for it.
func (t *Turn) awaitNodes(group string, ready, want int, issues []rack.Issue) (bool, error) {
	if ready >= want {
		return t.wait("waiting for EKS to finish with node group %s", group)
	}
	if progress := t.Step.Progress; progress != nil {
		progress.Waiting = len(issues) == 0
	}
	return t.wait("node group %s has %d of %s%s", group, ready, wording.Count(want, "Ready node"), issueText(issues))
}

// isQuota goes by the message, since EKS has one code for all failed launches.
func isQuota(issue rack.Issue) bool {
	return issue.Code == "InstanceLimitExceeded" || slices.ContainsFunc(
		[]string{"VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded"},
		func(name string) bool { return strings.Contains(issue.Message, name) })
}

func issueFailure(what string, issues []rack.Issue) error {
	code := rack.FailureUpdateFailed
	if slices.ContainsFunc(issues, isQuota) {
		code = rack.FailureQuota
	}
	return fail(code, "%s%s", what, issueText(issues))
}

func issueText(issues []rack.Issue) string {
	var text strings.Builder
	for _, issue := range issues {
		text.WriteString(": " + issue.Code + ": " + issue.Message)
	}
	return text.String()
}
