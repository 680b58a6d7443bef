package ctl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
	"github.com/rackd/rackd/internal/userdata"
	"github.com/rackd/rackd/internal/wording"
)

func (c *cli) exportCommand() *cobra.Command {
	var format, dir optional
	var force bool
	write := func(ctx context.Context, racks ...string) error {
		if format.value != nil {
			return errors.New("--format prints a command for one rack, so it does not go with -o yaml, --dir or a selector")
		}
		files, err := c.rackFiles(ctx, racks)
		switch {
		case err != nil:
			return err
		case dir.value == nil:
			return c.stdout.Copy(bytes.NewReader(files[0]))
		}
		return c.writeRackFiles(dir.String(), racks, files, force)
	}
	cmd := c.onRackOrFleet(&cobra.Command{
		Use:   "export",
		Short: "Write racks' values as files for git, or as a command for Convox",
		Long: `With -o yaml, print a rack's values as the file that "rackctl plan -f" reads. With a selector or --dir,
write one such file for each rack.

Otherwise print the "convox rack params set" command that gives Convox the rack's values, so that its next
apply keeps them. Standard error gets a warning for each value that Convox cannot hold.`,
		Example: `  rackctl export -o yaml -r my-rack > my-rack.yaml
  rackctl export -o yaml --selector env=prod --dir racks
  rackctl export -r my-rack --format convox`,
		Annotations: map[string]string{moreFormats: formatYAML},
	}, func(ctx context.Context, rack string) error {
		if c.format == formatYAML || dir.value != nil {
			return write(ctx, rack)
		}
		return c.exportToConvox(ctx, rack, cmp.Or(format.value, new("convox")))
	}, func(ctx context.Context, selector string) error {
		racks, err := c.readRacks(ctx, client.ListRacksParams{Selector: &selector})
		if err != nil {
			return err
		}
		if len(racks.Items) == 0 {
			return errors.New("no rack matches, so no file was written")
		}
		dir.value = cmp.Or(dir.value, new("racks"))
		return write(ctx, each(racks.Items, func(r client.Rack) string { return r.Name })...)
	})
	cmd.Flags().Var(&format, "format", "without -o yaml, whose command to print; convox is the only one")
	cmd.Flags().Var(&dir, "dir", "the directory for the files (default with a selector: racks)")
	cmd.Flags().BoolVar(&force, "force", false, "overwrite files that differ")
	completeFlag(cmd, "format", words("convox"))
	return cmd
}

func (c *cli) exportToConvox(ctx context.Context, rack string, format *string) error {
	resp, err := c.api.ExportRackWithResponse(ctx, rack, &client.ExportRackParams{Format: format})
	if err != nil {
		return err
	}
	for _, warning := range resp.JSON200.Warnings {
		c.stderr.Level(client.LevelWarning, warning.Message)
	}
	if c.format == formatJSON {
		return c.answer(resp.JSON200, nil)
	}
	return c.stdout.Copy(strings.NewReader(resp.JSON200.Command + "\n"))
}

// rackFiles has each rack's values as its queue will leave them, since that is what a plan compares a file with.
func (c *cli) rackFiles(ctx context.Context, racks []string) (files [][]byte, _ error) {
	catalogue, err := c.readCatalogue(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, rack := range racks {
		values, err := c.api.ValuesAfterQueue(ctx, rack, c.noteRetry)
		if err != nil {
			return nil, err
		}
		for name, value := range values.Params {
			if strings.Contains(value, userdata.Mask) {
				return nil, fmt.Errorf("%s of %s holds user data, which a viewer does not see: export it as an auditor or an operator", name, rack)
			}
		}
		file, err := input.FormatRack(catalogue.Items, rack, values.Params)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (c *cli) writeRackFiles(dir string, racks []string, files [][]byte, force bool) error {
	paths := each(racks, func(rack string) string { return filepath.Join(dir, rack+".yaml") })
	var edited []string
	for i, path := range paths {
		if present, err := os.ReadFile(path); err == nil && !force && !bytes.Equal(present, files[i]) {
			edited = append(edited, path)
		}
	}
	if edited != nil {
		return fmt.Errorf("nothing was written, since that would change %s; --force overwrites", wording.Some(edited))
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for i, path := range paths {
		if err := os.WriteFile(path, files[i], 0o644); err != nil {
			return err
		}
	}
	return c.answer(map[string][]string{"files": paths}, func(p *display.Printer) {
		p.Outcome(fmt.Sprintf("Writing %s to %s", wording.Count(len(paths), "rack"), dir), display.Green, "OK")
	})
}
