package display

import (
	"fmt"
	"math"
	"strings"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

// Plan draws a plan. What stops or endangers the change comes last, next to the prompt.
func (p *Printer) Plan(rack string, plan client.Plan) {
	p.Toned(Bold, "Plan for %s", rack)
	if len(plan.Changes) > 0 {
		p.Heading(Bold, "Changes")
		p.Changes(plan.Changes)
	}
	switch {
	case len(plan.Steps) > 0:
		p.Heading(Bold, "Steps")
		p.steps(plan.Steps)
	case len(plan.Blockers) > 0:
	case len(plan.Changes) > 0:
		p.Heading(Plain, "No steps: the cluster needs no change.")
	default:
		p.Heading(Plain, "No changes.")
	}
	if effects := effectsOf(plan); effects != nil {
		p.Heading(Bold, "Effect")
		p.table("  ", Plain, effects)
	}
	p.podsMoved(plan.PodsMoved)
	if plan.Disruption != nil {
		p.Blank()
		p.calendar(*plan.Disruption, true)
	}
	p.verdict(rack, plan)
}

// verdict draws what endangers or stops a change.
func (p *Printer) verdict(rack string, plan client.Plan) {
	p.Findings(Yellow, "Warnings", rack, plan.Warnings)
	if len(plan.Risks) > 0 {
		p.Heading(Yellow, "Needs confirmation, since it")
		for _, risk := range plan.Risks {
			p.Prose(Yellow, "  - ", risk.Message)
		}
	}
	if plan.NeedsReason {
		p.Heading(Yellow, "The rack's policy needs a reason: add --reason.")
	}
	if plan.NeedsApproval {
		p.Heading(Yellow, "A second person has to approve it.")
	}
	p.Findings(Red, "Blockers", rack, plan.Blockers)
}

// Heading starts a section.
func (p *Printer) Heading(tone Tone, title string) {
	p.Blank()
	p.Toned(tone, "%s", title)
}

// steps numbers the stages. The steps that share a number run side by side.
func (p *Printer) steps(steps []client.Step) {
	for i, step := range steps {
		lead, summary := "     ", step.Summary
		if i == 0 || steps[i-1].Stage != step.Stage {
			lead = fmt.Sprintf("%3d. ", step.Stage)
		}
		if step.Final {
			summary += " (cannot be undone)"
		}
		p.Prose(Plain, lead, summary)
		for _, field := range step.Diff {
			if !strings.Contains(summary, field.Path+" "+Value(field.Old)+" -> "+Value(field.New)) {
				p.fieldDiff("       ", field)
			}
		}
	}
}

func effectsOf(plan client.Plan) (rows [][]string) {
	if len(plan.Steps) == 0 {
		return nil
	}
	counts := []string{fmt.Sprint(plan.NodesAdded, " added"), fmt.Sprint(plan.NodesReplaced, " replaced"), fmt.Sprint(plan.NodesRemoved, " removed")}
	if plan.Waves > 0 {
		drained := len(counts) - 1 // the waves follow the last count that has nodes to drain
		if plan.NodesRemoved == 0 {
			drained--
		}
		counts[drained] += ", drained in " + wording.Count(plan.Waves, "wave")
	}
	rows = append(rows, []string{"Nodes", strings.Join(counts, ", ")})
	if plan.NodesPeak > 0 { // the first release gave none
		rows = append(rows, []string{"Peak", wording.Count(plan.NodesPeak, "node") + " at once"})
	}
	if plan.Cost != nil {
		rows = append(rows, costRows(*plan.Cost)...)
	}
	return rows
}

func costRows(cost client.Cost) [][]string {
	amount := "unknown: no price for " + strings.Join(cost.UnknownTypes, ", ")
	switch {
	case cost.Hourly == nil || cost.Monthly == nil:
	case *cost.Hourly != 0:
		amount = fmt.Sprintf("%s an hour, %s a month", dollars(*cost.Hourly, 4), dollars(*cost.Monthly, 2))
	case len(cost.LeftOut) > 0:
		amount = "not estimated"
	default:
		amount = "no change"
	}
	rows := [][]string{{"Cost", amount}, {"", fmt.Sprintf("(on-demand prices in %s, as of %s)", cost.PriceRegion, cost.PriceDate)}}
	for _, omitted := range cost.LeftOut {
		rows = append(rows, []string{"", "leaves out " + omitted})
	}
	return rows
}

// podsMoved lists the first of the pods that a plan moves.
func (p *Printer) podsMoved(pods []string) {
	const most = 20
	if len(pods) == 0 {
		return
	}
	p.Heading(Bold, fmt.Sprintf("Pods that move (%d)", len(pods)))
	for _, pod := range pods[:min(len(pods), most)] {
		p.Line("  %s", pod)
	}
	if len(pods) > most {
		p.Toned(Dim, "  and %d more, which --plan -o json lists", len(pods)-most)
	}
}

func dollars(change float64, decimals int) string {
	sign := "+"
	if change < 0 {
		sign = "-"
	}
	return fmt.Sprintf("%s$%.*f", sign, decimals, math.Abs(change))
}

// Findings draws a section of warnings, blockers or advice, if there are any.
func (p *Printer) Findings(tone Tone, title, rack string, findings []client.Finding) {
	if len(findings) > 0 {
		p.Heading(tone, title)
	}
	for _, finding := range findings {
		p.Finding(tone, rack, finding)
	}
}

// Finding draws one finding, with its remedy and the command that carries it out.
func (p *Printer) Finding(tone Tone, rack string, finding client.Finding) {
	p.Prose(tone, "  - ", wording.WithoutRemedy(finding.Message, finding.Remedy)+" ["+finding.Code+"]")
	if finding.Remedy != "" {
		p.Prose(Dim, "    Fix: ", strings.ReplaceAll(finding.Remedy, "set overwrite_drift", "add --overwrite-drift"))
	}
	if len(finding.Params) > 0 {
		p.Tagged(Dim, "    Run:", SetCommand(rack, finding.Params))
	}
}
