package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
	"github.com/rackd/rackd/internal/wording"
)

// sideBySide is how many racks of a fleet are read at once.
const sideBySide = 8

// plannedRack is what plan finds out about one rack.
type plannedRack struct {
	client.Match
	File       string              `json:"file"`
	Drift      []client.Difference `json:"drift"`
	DriftError string              `json:"drift_error,omitempty"`
}

func (c *cli) planCommand() *cobra.Command {
	var paths []string
	var out optional
	var options client.PlanRequest
	cmd := c.online(&cobra.Command{
		Use:   "plan",
		Short: "Show what would make racks match their files",
		Long: `Show what would make racks match their files. A value that a rack has and its file lacks is unset.
It changes nothing, and exits 0 with no changes, 2 with changes, and 1 with a mistake or a blocker.`,
		Example: `  rackctl plan -f racks --out plan.json
  rackctl apply plan.json`,
	}, func(ctx context.Context, _ []string) error {
		if out.blank() {
			return errors.New("--out is empty: name the file for the plan")
		}
		files, err := c.readRackFiles(ctx, paths)
		if err != nil {
			return err
		}
		racks, err := c.planRacks(ctx, files, options)
		if err != nil {
			return err
		}
		return c.reportPlans(racks, out)
	})
	cmd.Flags().StringArrayVarP(&paths, "file", "f", nil, "a rack's file, or a directory of them; - is standard input")
	cmd.Flags().Var(&out, "out", "save the plan in this file, for rackctl apply")
	cmd.Flags().StringVar(&options.Reason, "reason", "", "why, for the history")
	addOverwrite(cmd, &options.OverwriteDrift)
	addTrim(cmd, &options.Trim)
	cobra.CheckErr(cmd.MarkFlagRequired("file"))
	return cmd
}

// readRackFiles keeps only the rack of -r, if that is given.
func (c *cli) readRackFiles(ctx context.Context, paths []string) ([]input.RackFile, error) {
	catalogue, err := retry(ctx, c, client.ShortRetry, func() (list[client.ParamInfo], error) { return c.readCatalogue(ctx, nil) })
	if err != nil {
		return nil, err
	}
	read, err := untilInterrupted(ctx, func() (input.Racks, error) { return input.ReadRacks(catalogue.Items, paths) })
	for _, note := range read.Notes {
		c.notice("%s", note)
	}
	only := c.rackFlag.value
	if err != nil || only == nil {
		return read.Files, err
	}
	at := slices.IndexFunc(read.Files, func(f input.RackFile) bool { return f.Rack == *only })
	if at < 0 {
		return nil, fmt.Errorf("none of the files is for rack %q", *only)
	}
	return read.Files[at : at+1], nil
}

// planRacks joins the mistakes of all files, so that one run shows them all.
func (c *cli) planRacks(ctx context.Context, files []input.RackFile, options client.PlanRequest) ([]plannedRack, error) {
	racks, mistakes := make([]plannedRack, len(files)), make([][]error, len(files))
	var plans errgroup.Group
	plans.SetLimit(sideBySide)
	for i, file := range files {
		plans.Go(func() error {
			var err error
			if racks[i], err = c.planRack(ctx, file, options); err != nil {
				mistakes[i] = c.inRackFile(err, file)
			}
			return ctx.Err()
		})
	}
	if err := plans.Wait(); err != nil {
		return nil, err
	}
	return racks, errors.Join(slices.Concat(mistakes...)...)
}

func (c *cli) planRack(ctx context.Context, file input.RackFile, options client.PlanRequest) (plannedRack, error) {
	target := client.Target{Rack: file.Rack, Params: map[string]string{}, Unsets: func(string) bool { return true }, Options: options}
	for name, value := range file.Values {
		target.Params[name] = fmt.Sprint(value)
	}
	match, err := c.api.PlanMatch(ctx, target)
	if err != nil {
		return plannedRack{}, err
	}
	planned := plannedRack{Match: match, File: file.File, Drift: []client.Difference{}}
	if resp, err := c.api.GetDriftWithResponse(ctx, file.Rack); err == nil {
		planned.Drift = resp.JSON200.Differences
	} else {
		planned.DriftError = c.explain(err)
	}
	return planned, nil
}

// inRackFile puts before each of the server's messages the line that it is about, or else the line that names the rack.
func (c *cli) inRackFile(err error, file input.RackFile) (mistakes []error) {
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || len(refusal.Errors) == 0 {
		return []error{fmt.Errorf("%s: %s", file.Place, c.explain(err))}
	}
	for _, invalid := range refusal.Errors {
		mistakes = append(mistakes, fmt.Errorf("%s: %s", cmp.Or(file.PlaceOf(invalid.Param, invalid.Path), file.Place), invalid.Message))
	}
	return mistakes
}

func (c *cli) reportPlans(racks []plannedRack, out optional) error {
	saved := savedPlan{Format: planFormat, Server: c.server, Racks: []client.Match{}}
	var blocked []string
	for _, r := range racks {
		if r.Plan.HasChanges() {
			saved.Racks = append(saved.Racks, r.Match)
		}
		if len(r.Plan.Blockers) > 0 {
			blocked = append(blocked, r.Rack)
		}
	}
	err := c.answer(list[plannedRack]{Items: racks}, func(p *display.Printer) {
		for _, r := range racks {
			drawPlannedRack(p, r)
		}
		if len(saved.Racks) == 0 {
			p.Toned(display.Bold, "No changes: the values of %s are as the files say.", wording.Count(len(racks), "rack"))
		} else {
			p.Toned(display.Bold, "%d of %s would change: %s.", len(saved.Racks), wording.Count(len(racks), "rack"), wording.Some(saved.names()))
		}
	})
	switch {
	case err != nil:
		return err
	case blocked != nil:
		return fmt.Errorf("the plan is blocked on %s", wording.Some(blocked))
	case out.value != nil:
		if err := saved.write(out.String()); err != nil {
			return err
		}
		c.progressOutput().Line("To run exactly this: rackctl apply %s", wording.ShellWord(out.String()))
	}
	if len(saved.Racks) > 0 {
		return exitChanges
	}
	return nil
}

func drawPlannedRack(p *display.Printer, r plannedRack) {
	if r.Plan.HasChanges() {
		p.Plan(r.Rack, r.Plan)
		p.Blank()
	}
	switch {
	case r.DriftError != "":
		p.Prose(display.Yellow, "Drift of "+r.Rack+" is not known: ", r.DriftError)
		p.Blank()
	case len(r.Drift) > 0:
		p.Toned(display.Yellow, "The cluster of %s has drifted from its values. Only the steps above, if any, will run.", r.Rack)
		drawDifferences(p, r.Rack, r.Drift)
		p.Blank()
	}
}
