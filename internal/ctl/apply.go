package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/wording"
)

const planFormat = 1

// savedPlan is the file that plan --out writes and apply reads. It has only the racks that change.
type savedPlan struct {
	Format int            `json:"rackctl_plan"`
	Server string         `json:"server"` // another server may have the same names and tags
	Racks  []client.Match `json:"racks"`
}

func (s savedPlan) names() []string {
	return each(s.Racks, func(m client.Match) string { return m.Rack })
}

// write keeps the file from other users, since values may hold user data.
func (s savedPlan) write(path string) error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o600)
}

func (c *cli) readSavedPlan(path string) (s savedPlan, _ error) {
	text, err := os.ReadFile(path)
	if info, statErr := os.Stat(path); err != nil && (statErr != nil || !info.IsDir()) {
		return s, err
	}
	switch err := json.Unmarshal(text, &s); {
	case s.Format > planFormat:
		return s, fmt.Errorf("%s was saved by a later rackctl; plan again with this one", path)
	case err != nil, s.Format != planFormat, slices.ContainsFunc(s.Racks, func(m client.Match) bool { return m.Tag == "" || m.Plan.RiskDigest == "" }):
		return s, fmt.Errorf("%s is not a whole saved plan; rackctl plan -f FILES --out plan.json writes one", path)
	case s.Server != c.server:
		return s, fmt.Errorf("%s was planned on %s, not on %s", path, s.Server, c.server)
	case c.rackFlag.value != nil:
		return s, errors.New("a saved plan runs whole, so apply takes no -r; give that to rackctl plan")
	}
	return s, nil
}

func (c *cli) applyCommand() *cobra.Command {
	var reason string
	var overrideFreeze bool
	cmd := c.online(&cobra.Command{
		Use:   "apply PLAN",
		Short: "Run a saved plan, exactly as it was shown",
		Long: `Run a plan that "rackctl plan --out" has saved. It confirms the risks in that plan and no others, and changes
nothing if one of its racks has moved since. Racks change one after another, and the first failure stops
the rest. Where a rack requires approval, it files a proposal and waits for it.`,
		Example:           `  rackctl apply plan.json --reason "$(git log -1 --format=%s)"`,
		ValidArgsFunction: firstArg(completeFile),
	}, func(ctx context.Context, args []string) error {
		saved, err := c.readSavedPlan(args[0])
		if err != nil {
			return err
		}
		submissions := make([]client.Submission, len(saved.Racks))
		for i, match := range saved.Racks {
			match.Request.Reason, match.Request.OverrideFreeze = cmp.Or(reason, match.Request.Reason), overrideFreeze
			submissions[i] = match.Submission()
		}
		if err := c.checkAll(ctx, submissions); err != nil {
			return err
		}
		return c.submitAll(ctx, submissions)
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the history (default: the plan's)")
	addOverrideFreeze(cmd, &overrideFreeze)
	return cmd
}

// checkAll refuses the whole plan if any rack would refuse its part.
func (c *cli) checkAll(ctx context.Context, submissions []client.Submission) error {
	var refusals []error
	for _, s := range submissions {
		s.OnRetry = c.noteRetry
		err := withReasonFlag(c.api.Check(ctx, s))
		refusal, answered := errors.AsType[*client.Error](err)
		switch {
		case err == nil:
		case errors.Is(err, client.ErrMoved):
			refusals = append(refusals, fmt.Errorf("%w; plan again", err))
		case !answered:
			return err
		case len(refusal.Blockers) > 0:
			c.stderr.Findings(display.Red, "Blockers on "+s.Rack, s.Rack, refusal.Blockers)
			fallthrough
		default:
			for _, line := range linesOf(err, refusal.Problem) {
				refusals = append(refusals, fmt.Errorf("%s: %s", s.Rack, line))
			}
		}
	}
	if refusals != nil {
		refusals = append(refusals, errors.New("no rack was changed"))
	}
	return errors.Join(refusals...)
}

// submitAll answers with the applies and proposals as they ended, in the plan's order.
func (c *cli) submitAll(ctx context.Context, submissions []client.Submission) (err error) {
	results := list[json.RawMessage]{Items: []json.RawMessage{}}
	c.gathered = &results.Items
	done := 0
	for ; done < len(submissions) && err == nil; done++ {
		s := submissions[done]
		ch := &change{cli: c, changeFlags: changeFlags{wait: true}, rack: s.Rack, title: titles[client.ApplyKindSet], request: s.Request}
		err = ch.submit(ctx, s)
	}
	c.gathered = nil
	if left := each(submissions[done:], func(s client.Submission) string { return s.Rack }); len(left) > 0 {
		c.stderr.Level(client.LevelWarning, "not started: "+wording.Some(left)+"; plan again to go on")
	}
	return cmp.Or(err, c.answer(results, func(p *display.Printer) {
		if len(submissions) == 0 {
			p.Line("The plan changes nothing.")
		}
	}))
}
