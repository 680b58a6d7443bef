package ctl_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/sandbox"
)

func TestRacksIsCurrentOnceAnApplyEnds(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	sh.ok("params", "set", perZone+"=2")
	require.Regexp(t, `running +6 +none \(.*rackd +6 +succeeded \(.*\) +-\n`, sh.ok("racks"))

	group := r.Groups()[1].Name
	r.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Group: group})
	sh.fails("params", "set", perZone+"=4")
	require.Regexp(t, `rolled_back \(.*\) +node group `+group+` is degraded`, sh.ok("racks"))
	require.Regexp(t, `Problem +node group `+group, sh.ok("racks", "show"))
	require.Contains(t, sh.ok("drift"), group+" runs 2 nodes and has 2 more pending, with a minimum of 2")
}

func TestNoWaitSaysWhatAnApplyIsQueuedBehind(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	r.HoldJoins()
	running, queued := r.Set(perZone+"=2"), r.Set(perZone+"=3")
	require.Regexp(t, `is queued behind `+running.ID+` \(running, by \S+\), `+queued.ID+` \(queued, `, sh.ok("params", "set", "--no-wait", perZone+"=4"))
}

func TestHistoryAndDiffShowThePathsThatChanged(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	r.Change(`karpenter_config={"nodePool":{"weight":5,"limits":{"cpu":"100","memory":"400Gi"}}}`)
	r.Change(`karpenter_config={"nodePool":{"limits":{"memory":"400Gi","cpu":"200"}}}`)
	require.Contains(t, sh.ok("history"), `nodePool.limits.cpu: "100" -> "200", -nodePool.weight`)
	require.Contains(t, sh.ok("diff"), "  karpenter_config\n    ~ nodePool.limits.cpu: \"100\" -> \"200\"\n    - nodePool.weight: 5\n")
}

func TestNeedsAttentionSaysEachThingOnce(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{})
	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "DeleteNodegroup"})
	report := sh.fails("params", "set", "--yes", "node_disk=30")
	_, report, _ = strings.Cut(report, "ERROR: apply ")
	require.Regexp(t, `(?s)^\S+ needs attention: the new values stand\n+Cause\n.*Left behind\n.*rackctl reconcile -r my-rack\n$`, report)
	require.Equal(t, 1, strings.Count(report, "eks:DeleteNodegroup"), report)
}

func TestARaisePrintsShortLinesInTheOrderOfTheGroups(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	var groups []string
	for _, group := range r.Groups() {
		groups = append(groups, group.Name)
	}
	for _, to := range []string{"2", "3", "4"} {
		out := sh.ok("params", "set", perZone+"="+to)
		for _, line := range []string{`INFO: update node group (\S+)\n`, `NOTICE: raising .*?(` + strings.Join(groups, "|") + `)`} {
			var named []string
			for _, match := range regexp.MustCompile(line).FindAllStringSubmatch(out, -1) {
				named = append(named, match[1])
			}
			require.Equal(t, groups, named, out)
		}
		require.Len(t, regexp.MustCompile(`INFO: done: update node group \S+\n`).FindAllString(out, -1), len(groups), out)
	}
}
