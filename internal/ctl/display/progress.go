package display

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

var levelTones = map[client.Level]Tone{
	client.LevelInfo: Dim, client.LevelNotice: Cyan, client.LevelWarning: Yellow, client.LevelError: Red,
}

// Level writes a line such as "NOTICE: message". Only INFO is wrapped: the others may hold a command to copy.
func (p *Printer) Level(level client.Level, message string) {
	if level == client.LevelInfo {
		p.Prose(levelTones[level], string(level)+": ", message)
		return
	}
	p.Tagged(levelTones[level], string(level)+":", message)
}

// Progress shows how an apply's steps advance: redrawn in place on a terminal, and elsewhere as
// one line for each change.
type Progress struct {
	printer *Printer
	shown   map[int]string // by step, its last line
}

// Progress starts to show one apply.
func (p *Printer) Progress() *Progress { return &Progress{printer: p, shown: map[int]string{}} }

// Show takes the apply as it stands. The counts that it ended with stay on the screen.
func (pr *Progress) Show(apply client.Apply, now time.Time) {
	if pr.printer.IsTerminal() && !apply.Status.Ended() {
		pr.printer.Live(liveLines(apply, now))
		return
	}
	for i, step := range apply.Steps {
		if line := plainLine(step); line != "" && line != pr.shown[i] {
			pr.shown[i] = line
			pr.printer.Line("%s", line)
		}
	}
}

func underWay(step client.Step) bool {
	return step.Status == client.StepStatusRunning || step.Status == client.StepStatusUndoing
}

// targetOf shortens the list of a step that acts on several node groups, which would push its count off the screen.
func targetOf(step client.Step) string {
	return wording.First(1, strings.Split(step.Target, ","), "", " and ")
}

// tally is what a step counts, or empty.
func tally(step client.Step) string {
	if step.Progress == nil || !underWay(step) && step.Status != client.StepStatusDone {
		return ""
	}
	// The first release gave no unit.
	return fmt.Sprintf("%d/%d %s", step.Progress.Done, step.Progress.Want, cmp.Or(step.Progress.Unit, "nodes"))
}

// waitOf is what a step waits for, unless that only repeats its tally.
func waitOf(step client.Step) string {
	if !underWay(step) || step.Progress != nil && step.Progress.Waiting {
		return ""
	}
	return step.Detail
}

func plainLine(step client.Step) string {
	switch count, wait := tally(step), waitOf(step); {
	case count != "" && wait != "":
		return fmt.Sprintf("  %s: %s (%s)", targetOf(step), count, wait)
	case count != "" || wait != "":
		return fmt.Sprintf("  %s: %s", targetOf(step), count+wait)
	}
	return ""
}

func liveLines(apply client.Apply, now time.Time) []string {
	var rows [][]string
	var done, stage int
	for _, step := range apply.Steps {
		if step.Status == client.StepStatusDone {
			done++
		}
		if underWay(step) {
			stage = step.Stage
		}
	}
	for _, step := range apply.Steps {
		count, wait := tally(step), waitOf(step)
		switch {
		case step.Stage != stage:
		case count == "":
			rows = append(rows, []string{"  " + targetOf(step), cmp.Or(wait, string(step.Status))})
		default:
			rows = append(rows, []string{"  " + targetOf(step), bar(*step.Progress) + " " + count + "  " + wait})
		}
	}
	status := strings.ReplaceAll(string(apply.Status), "_", " ")
	if apply.Status == client.StatusRunning && len(apply.Steps) > 0 {
		status += fmt.Sprintf(", %d of %s done", done, wording.Count(len(apply.Steps), "step"))
	}
	return append(align(rows), fmt.Sprintf("  %s, %s (Ctrl-C detaches)", status, Span(now.Sub(apply.CreatedAt))))
}

func bar(progress client.Progress) string {
	const length = 10
	filled := min(max(length*progress.Done/max(progress.Want, 1), 0), length)
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", length-filled) + "]"
}
