package display

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

// RolloutPlan draws each rack's part, and then the totals.
func (p *Printer) RolloutPlan(plan client.RolloutPlan) {
	p.Toned(Bold, "Plan for %s: %s", wording.Count(len(plan.Racks), "rack"), plan.Title)
	p.rackChanges(plan.Racks)
	p.Heading(Bold, "Stages")
	var rows [][]string
	unchanged := 0
	for i, r := range plan.Racks {
		stage, effect := "", fmt.Sprintf("%s; nodes: %d added, %d replaced, %d removed", wording.Count(len(r.Plan.Steps), "step"), r.Plan.NodesAdded, r.Plan.NodesReplaced, r.Plan.NodesRemoved)
		if i == 0 || plan.Racks[i-1].Stage != r.Stage {
			stage = fmt.Sprint(r.Stage, ".")
		}
		if r.Unchanged {
			effect, unchanged = "needs no change", unchanged+1
		} else if len(r.Plan.Blockers) > 0 {
			effect = "blocked"
		}
		rows = append(rows, []string{stage, r.Rack, effect})
		if soak := plan.Stages[r.Stage-1].Soak; soak != "" && (i == len(plan.Racks)-1 || plan.Racks[i+1].Stage != r.Stage) {
			rows = append(rows, []string{"", "", "then a soak of " + soak})
		}
	}
	p.table("  ", Plain, rows)

	pace := "a whole stage at once"
	if plan.MaxParallel > 0 {
		pace = fmt.Sprint(plan.MaxParallel, " at a time")
	}
	totals := [][]string{
		{"Racks", fmt.Sprintf("%d to change, %s; %d unchanged", len(plan.Racks)-unchanged, pace, unchanged)},
		{"Nodes", fmt.Sprintf("%d added, %d replaced, %d removed", plan.NodesAdded, plan.NodesReplaced, plan.NodesRemoved)},
	}
	if plan.Cost != nil {
		totals = append(totals, costRows(*plan.Cost)...)
	}
	p.Heading(Bold, "Total")
	p.table("  ", Plain, totals)
	p.verdict("RACK", client.Plan{
		Warnings: plan.Warnings, Risks: plan.Risks, Blockers: plan.Blockers, NeedsReason: plan.NeedsReason, NeedsApproval: plan.NeedsApproval,
	})
}

// rackChanges draws each set of changes once, with the racks that have it.
func (p *Printer) rackChanges(racks []client.RackPlan) {
	for i, r := range racks {
		same := func(other client.RackPlan) bool { return reflect.DeepEqual(other.Plan.Changes, r.Plan.Changes) }
		if len(r.Plan.Changes) == 0 || slices.ContainsFunc(racks[:i], same) {
			continue
		}
		var names []string
		for _, other := range racks[i:] {
			if same(other) {
				names = append(names, other.Rack)
			}
		}
		p.Heading(Bold, "Changes on "+wording.Some(names))
		p.Changes(r.Plan.Changes)
	}
}

func (p *Printer) rolloutFacts(r client.Rollout) {
	rows := [][]string{
		{"Rollout", r.ID}, {"Change", r.Title}, {"Status", strings.TrimSuffix(string(r.Status)+": "+r.Detail, ": ")},
		{"Author", Actor(r.Author, r.OnBehalfOf) + ", at " + Local(r.CreatedAt)}, {"Reason", cmp.Or(r.Reason, "none given")},
	}
	if r.Approver != nil {
		rows = append(rows, []string{"Approver", *r.Approver})
	}
	if r.Undoes != nil {
		rows = append(rows, []string{"Undoes", *r.Undoes})
	}
	if r.SoakUntil != nil {
		rows = append(rows, []string{"Soak", fmt.Sprintf("of stage %d, until %s", r.Stage, Local(*r.SoakUntil))})
	}
	p.Table(nil, append(rows, []string{"Digest", r.Digest}))
	p.Blank()
}

// AgreedPlan draws all that an approver agrees to.
func (p *Printer) AgreedPlan(r client.Rollout, plan client.RolloutPlan) {
	p.rolloutFacts(r)
	plan.NeedsApproval = false // its status has said so
	p.RolloutPlan(plan)
}

// Rollout draws a rollout with each of its racks.
func (p *Printer) Rollout(r client.Rollout) {
	p.rolloutFacts(r)
	rows := make([][]string, len(r.Racks))
	for i, m := range r.Racks {
		rows[i] = []string{fmt.Sprint(m.Stage), m.Rack, string(m.Status), *cmp.Or(m.ApplyID, new("-")), m.Detail}
	}
	p.Table([]string{"STAGE", "RACK", "STATUS", "APPLY", "DETAIL"}, rows)
}

func racksWith(r client.Rollout, statuses ...client.RolloutRackStatus) (names []string) {
	for _, m := range r.Racks {
		if slices.Contains(statuses, m.Status) {
			names = append(names, m.Rack)
		}
	}
	return names
}

// RacksDone counts the racks that need nothing more.
func RacksDone(r client.Rollout) int {
	return len(racksWith(r, client.RolloutRackStatusSucceeded, client.RolloutRackStatusUnchanged, client.RolloutRackStatusSkipped))
}

func inProgress(r client.Rollout) []string {
	return racksWith(r, client.RolloutRackStatusRunning, client.RolloutRackStatusRollingBack)
}

// AtRest reports whether the rollout has stopped, and none of its applies is in progress.
func AtRest(r client.Rollout) bool {
	return (r.Status.Ended() || r.Status == client.RolloutStatusPaused) && len(inProgress(r)) == 0
}

// RolloutProgress shows one line for each change of a rollout, and on a terminal a summary that is redrawn in place.
type RolloutProgress struct {
	printer *Printer
	shown   map[string]string // by rack, its last line; the rollout's own is under the empty name
}

// RolloutProgress starts to show one rollout.
func (p *Printer) RolloutProgress() *RolloutProgress {
	return &RolloutProgress{printer: p, shown: map[string]string{}}
}

// Show takes the rollout as it stands.
func (pr *RolloutProgress) Show(r client.Rollout, now time.Time) {
	say := func(subject, line string) {
		if line != "" && line != pr.shown[subject] {
			pr.shown[subject] = line
			pr.printer.Line("%s", line)
		}
	}
	for _, m := range r.Racks {
		if m.Status == client.RolloutRackStatusWaiting && m.Detail == "" || m.Stage > r.Stage {
			continue
		}
		status := strings.ReplaceAll(string(m.Status), "_", " ")
		if m.Status == client.RolloutRackStatusRunning {
			status += " apply " + *m.ApplyID
		}
		say(m.Rack, strings.TrimSuffix(fmt.Sprintf("Stage %d: %s %s: %s", m.Stage, m.Rack, status, m.Detail), ": "))
	}
	if AtRest(r) {
		return
	}
	if r.SoakUntil != nil && r.SoakUntil.After(now) {
		say("", fmt.Sprintf("Stage %d: soaking until %s", r.Stage, Local(*r.SoakUntil)))
	} else if r.Status != client.RolloutStatusPending {
		say("", r.Detail)
	}
	if pr.printer.IsTerminal() {
		done := RacksDone(r)
		lines := []string{fmt.Sprintf("  %s %d/%d racks done, stage %d of %d, %s, %s (Ctrl-C detaches)",
			bar(client.Progress{Done: done, Want: len(r.Racks)}), done, len(r.Racks), r.Stage, len(r.Stages), r.Status, Span(now.Sub(r.CreatedAt)))}
		if live := inProgress(r); len(live) > 0 {
			lines = append(lines, "  in progress: "+wording.Some(live))
		}
		pr.printer.Live(lines)
	}
}
