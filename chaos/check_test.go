package chaos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// The invariants.
const (
	ends         = "every accepted change ends"
	oneApply     = "a request makes one apply"
	replays      = "stored values equal replayed history"
	cloudMatches = "the cloud matches the stored values"
	drainedFirst = "no node goes undrained"
	noOrphans    = "no group is orphaned or doubled"
	noOverlap    = "applies do not overlap"
	wholeStreams = "streams have no gap or repeat"
)

const newestRelease = "1.34.2-20251120"

type complain func(format string, args ...any)

var invariants = []struct {
	name  string
	check func(evidence, complain)
}{
	{ends, checkEnds}, {oneApply, checkOneApply}, {replays, checkHistory}, {cloudMatches, checkCloud},
	{drainedFirst, checkRemovals}, {noOrphans, checkGroups}, {noOverlap, checkOverlap}, {wholeStreams, checkStreams},
}

func check(racks []evidence) (found findings) {
	for _, e := range racks {
		for _, invariant := range invariants {
			invariant.check(e, func(format string, args ...any) { found.add(invariant.name, e.rack, format, args...) })
		}
	}
	return found
}

// checkEnds asks for more than an end. Every fault passes, so only a cancel excuses a failure.
func checkEnds(e evidence, complain complain) {
	for _, request := range e.requests {
		switch ended := request.ended; {
		case request.err != nil:
			complain("the client of %s gave up: %v", request.key, request.err)
		case ended.Status == client.StatusSucceeded:
		case !request.cancel || ended.Error == nil || ended.Error.Code != string(rack.FailureCancelled):
			complain("%s (%s=%s) ended %s: %+v", request.key, request.param, request.value, ended.Status, ended.Error)
		}
	}
	for _, apply := range e.applies {
		if !apply.Status.Ended() {
			complain("%s is still %s, with steps %+v", apply.Reason, apply.Status, apply.Steps)
		}
	}
}

func checkOneApply(e evidence, complain complain) {
	if len(e.applies) != len(e.requests) {
		complain("%d requests made %d applies", len(e.requests), len(e.applies))
		return
	}
	for i, request := range e.requests {
		apply := e.applies[i]
		if apply.Reason != request.key || slices.ContainsFunc(request.applies, func(id string) bool { return id != apply.ID }) {
			complain("%s was answered with %v, and in its place is %s of %s", request.key, request.applies, apply.ID, apply.Reason)
		}
	}
}

// checkHistory replays the history, and apart from that the requests that the clients saw succeed.
func checkHistory(e evidence, complain complain) {
	replayed := client.Values{}
	for _, row := range e.history {
		if old := textOf(row.Old); old != replayed[row.Param] {
			complain("revision %d changes %s from %q, but it was %q", row.Revision, row.Param, old, replayed[row.Param])
		}
		assign(replayed, row.Param, textOf(row.New))
	}
	if !maps.Equal(replayed, e.stored) {
		complain("the history gives %v, but %v is stored", replayed, e.stored)
	}

	asked := client.Values{}
	maps.Copy(asked, e.imported)
	for _, request := range e.requests {
		// A lowering stands once its trim has removed a node. The counts have one digit.
		lowers := request.trim && asked[enabledParam] == "true" && request.value < cmp.Or(asked[perZoneParam], "1")
		if request.param != "" && (request.ended.Status == client.StatusSucceeded || lowers && len(e.terminatesOf(request.ended)) > 0) {
			assign(asked, request.param, request.value)
		}
	}
	if !maps.EqualFunc(asked, e.stored, sameValue) {
		complain("the changes that succeeded give %v, but %v is stored", asked, e.stored)
	}
}

// checkCloud works out for itself what the values ask for, and also hears rackd's own comparison.
func checkCloud(e evidence, complain complain) {
	for _, difference := range e.drift {
		complain("drift: %+v", difference)
	}
	on := e.stored[enabledParam] == "true"
	minimum, taints, pools, overlays := "1", 0, []string(nil), []string(nil)
	if on {
		minimum, taints = cmp.Or(e.stored[perZoneParam], "1"), 1
		pools, overlays = append(namesIn(e.stored[poolsParam]), "workload"), namesIn(e.stored[overlaysParam])
		if e.stored[buildParam] == "true" {
			pools = append(pools, "build")
		}
	}
	want := fmt.Sprint([]any{cmp.Or(e.stored[typeParam], "t3.small"), cmp.Or(e.stored[diskParam], "20"), minimum, taints})
	for _, group := range e.groups {
		got := fmt.Sprint([]any{group.InstanceType(), strconv.Itoa(group.DiskSize()), group.Sizes.Min, len(group.Taints)})
		if !isBuild(group) && got != want {
			complain("%s has type, disk, minimum and taints %s, not %s", group.Name, got, want)
		}
	}
	rolled := slices.ContainsFunc(e.requests, func(r request) bool { return r.roll && r.ended.Status == client.StatusSucceeded })
	for _, group := range e.groups {
		// The sandbox names a release only for a group that has been on an older one.
		if rolled && group.ReleaseVersion != "" && group.ReleaseVersion != newestRelease {
			complain("%s is on release %s after a roll", group.Name, group.ReleaseVersion)
		}
	}
	for kind, want := range map[rack.Kind][]string{rack.KindNodePool: pools, rack.KindNodeClass: pools, rack.KindNodeOverlay: overlays} {
		if got := e.objects[kind]; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			complain("the objects of kind %s are %v, not %v", kind, got, want)
		}
	}
	for _, node := range e.nodes {
		if node.Cordoned || node.Marked() {
			complain("%s is still cordoned or tainted", node.Name)
		}
	}
}

// checkRemovals also counts the terminates of each apply against its plan and its report.
func checkRemovals(e evidence, complain complain) {
	for _, problem := range racktest.UnsafeScaleIns(e.writes) {
		complain("%s", problem)
	}
	for _, write := range e.writes {
		if write.Op == "DeleteNodegroup" && write.Effective && len(write.Pods) > 0 {
			complain("%s was deleted with pods %v on it", write.Target, write.Pods)
		}
	}
	for _, apply := range e.applies {
		planned, reported := trimOf(apply)
		terminates, left := e.terminatesOf(apply), map[string]rack.Sizes{}
		for _, write := range terminates {
			left[write.Target] = *write.After
		}
		succeeded := apply.Status == client.StatusSucceeded
		if gone := len(terminates); gone != reported || gone > planned || succeeded && gone < planned {
			complain("%s (%s) planned to remove %d nodes and reports %d, but %d went", apply.Reason, apply.Status, planned, reported, gone)
		}
		for group, sizes := range left {
			if succeeded && sizes.Desired != sizes.Min {
				complain("%s left %s with sizes %v", apply.Reason, group, sizes)
			}
		}
	}
}

var plannedRemovals = regexp.MustCompile(`terminate (\d+) node`)

// trimOf takes the planned number from the step's summary, which does not change after the plan.
func trimOf(apply client.Apply) (planned, reported int) {
	for _, step := range apply.Steps {
		if match := plannedRemovals.FindStringSubmatch(step.Summary); match != nil && step.Kind == string(steps.TrimGroups{}.Kind()) {
			planned, _ = strconv.Atoi(match[1]) // only digits match
			reported = step.Progress.Done
		}
	}
	return planned, reported
}

func (e evidence) terminatesOf(apply client.Apply) []sandbox.Write {
	return slices.DeleteFunc(slices.Clone(e.writes), func(write sandbox.Write) bool {
		return write.Op != racktest.Terminate || !write.Effective || !during(apply, write)
	})
}

func during(apply client.Apply, write sandbox.Write) bool {
	return apply.StartedAt != nil && apply.FinishedAt != nil && !write.Time.Before(*apply.StartedAt) && !write.Time.After(*apply.FinishedAt)
}

func checkGroups(e evidence, complain complain) {
	var names []string
	slots := map[string]int{}
	for _, group := range e.groups {
		names = append(names, group.Name)
		if isBuild(group) {
			slots["build"]++
		} else {
			slots[strings.Join(group.Subnets, ",")]++
		}
	}
	want := zones
	if e.stored[buildParam] == "true" {
		want++
	}
	if len(names) != want || len(slots) != want || (slots["build"] > 0) != (want > zones) {
		complain("with %s=%q the groups are %v", buildParam, e.stored[buildParam], names)
	}
	for _, template := range e.templates {
		// Those of the first groups are Convox's, and stay.
		if !strings.HasPrefix(template, "terraform-") && !slices.Contains(names, template) {
			complain("template %s has no group", template)
		}
	}
}

// checkOverlap also requires that each write reached the cloud while the apply that planned it was live.
func checkOverlap(e evidence, complain complain) {
	ran := slices.DeleteFunc(slices.Clone(e.applies), func(a client.Apply) bool { return a.StartedAt == nil || a.FinishedAt == nil })
	for i := 1; i < len(ran); i++ {
		if ran[i].StartedAt.Before(*ran[i-1].FinishedAt) {
			complain("%s started before %s ended", ran[i].Reason, ran[i-1].Reason)
		}
	}
	for _, write := range e.writes {
		if write.Effective && !slices.ContainsFunc(ran, func(apply client.Apply) bool { return accountsFor(apply, write) }) {
			complain("write %d (%s %s) at %s belongs to no live apply", write.Seq, write.Op, write.Target, write.Time.Format("15:04:05.000"))
		}
	}
}

func accountsFor(apply client.Apply, write sandbox.Write) bool {
	if !during(apply, write) {
		return false
	}
	// Steps do not name their nodes, pods and templates.
	unnamed := write.Service == "ec2" || write.Op == "patch nodes" || write.Op == "create pods/eviction"
	name := write.Target[strings.LastIndex(write.Target, "/")+1:]
	return slices.ContainsFunc(apply.Steps, func(step client.Step) bool {
		named := step.Kind != string(steps.DrainNodes{}.Kind()) && strings.Contains(step.Target+",", name+",") // a trim lists its groups
		return step.Status != client.StepStatusPending && (named || unnamed)
	})
}

func checkStreams(e evidence, complain complain) {
	for _, request := range e.requests {
		if request.err != nil {
			continue
		}
		stored := e.events[request.ended.ID]
		if !slices.EqualFunc(request.events, stored, func(a, b client.Event) bool { return a.Seq == b.Seq && a.Message == b.Message }) {
			complain("%s streamed %v, but has %v", request.key, request.events, stored)
		}
		seen := map[string]bool{}
		for i, event := range request.events {
			if event.Seq != int64(i+1) {
				complain("%s streamed event %d in place %d", request.key, event.Seq, i+1)
			}
			// Steps that run side by side may each warn of the same failing call.
			if seen[event.Message] && event.Level != client.LevelWarning {
				complain("%s has this event twice: %s", request.key, event.Message)
			}
			seen[event.Message] = true
		}
	}
}

func isBuild(group rack.NodeGroup) bool { return strings.Contains(group.Name, "-build-") }

func textOf(value *string) string {
	if value == nil {
		return ""
	}
	return *value
}

func assign(values client.Values, param, value string) {
	if values[param] = value; value == "" {
		delete(values, param)
	}
}

// sameValue compares lists by their names, which is all that differs between those of the menu.
func sameValue(a, b string) bool {
	return a == b || strings.HasPrefix(a, "[") && slices.Equal(namesIn(a), namesIn(b))
}

func namesIn(list string) (names []string) {
	var items []struct{ Name string }
	_ = json.Unmarshal([]byte(list), &items) // an unset list has none
	for _, item := range items {
		names = append(names, item.Name)
	}
	return names
}
