package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
)

func TestPlansBehindARollSeeItsRelease(t *testing.T) {
	const newest = "1.34.2-20260101"
	w := classicWorld(t)
	for i := range w.cluster.Groups {
		w.cluster.Groups[i].LatestRelease = newest
	}
	roll := rack.Request{Kind: rack.KindRoll}
	queue := w.queued(roll)
	queue.Live.Steps = w.plan(roll).Steps
	require.Len(t, queue.Live.Steps, 3)

	require.Empty(t, w.behind(queue, roll).Steps)
	require.Equal(t, newest, specOf[steps.CreateGroup](t, w.behind(queue, setting("node_disk=30")).Steps[0]).Group.ReleaseVersion)

	queue.Live.Status = rack.StatusRollingBack
	queue.Live.Steps[0].Status, queue.Live.Steps[1].Status = rack.StepDone, rack.StepFailed
	queue.Live.Steps[0].Journal.Intended, queue.Live.Steps[1].Journal.Intended = true, true
	require.Equal(t, []string{w.cluster.Groups[1].Name, w.cluster.Groups[2].Name}, rolledGroups(w.behind(queue, roll)), "a group whose roll failed keeps its release")
}

func TestARollBehindAReplacementRollsTheNewGroups(t *testing.T) {
	w := behind(t)
	p := w.behind(w.queued(setting("node_disk=30")), rack.Request{Kind: rack.KindRoll})
	require.Empty(t, p.Blockers)
	require.Len(t, p.Steps, 3)
	require.NotContains(t, rolledGroups(p), w.cluster.Groups[0].Name)
}
