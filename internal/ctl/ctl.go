// Package ctl holds the commands of rackctl. It reaches rackd through the public client alone.
package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/dial"
)

// The values of --output. Only a few commands take those after the first two.
const (
	formatText  = "text"
	formatJSON  = "json"
	formatYAML  = "yaml"
	formatCSV   = "csv"
	formatJSONL = "jsonl"
)

// cli is one run of rackctl.
type cli struct {
	stdout, stderr *display.Printer
	format         string
	rackFlag       oneRack

	// The connection is made before a command runs.
	api    *client.ClientWithResponses
	server string

	answered bool               // stdout has its JSON document
	gathered *[]json.RawMessage // if set, takes the JSON answers that are to be parts of one document
}

// Run carries out one command line, and returns the exit code. Ending ctx is Ctrl-C.
func Run(ctx context.Context, version string, args []string) int {
	c := &cli{stdout: display.New(os.Stdout), stderr: display.New(os.Stderr)}
	root := c.rootCommand(version)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		err = c.stdout.Err()
	} else if !root.PersistentFlags().Changed("output") {
		c.format = formatIn(args)
	}
	return c.report(ctx, err)
}

func (c *cli) rootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:   "rackctl",
		Short: "See and change the node capacity of racks through rackd",
		Long: `See and change the node capacity of racks through rackd.

Set RACKD_URL and RACKD_TOKEN, or run "rackctl login". RACKD_RACK stands in for -r.`,
		Example: `  rackctl racks
  rackctl params -r my-rack
  rackctl params set node_disk=50 -r my-rack --plan`,
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("rackctl {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	root.PersistentFlags().VarP(&c.rackFlag, "rack", "r", "the rack's exact name")
	root.PersistentFlags().StringVarP(&c.format, "output", "o", formatText, "text or json")
	completeFlag(root, "rack", c.completion(c.rackNames))
	completeFlag(root, "output", words(formatText, formatJSON))

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Racks and their values", []*cobra.Command{c.racksCommand(), c.paramsCommand(), c.fleetCommand()}},
		{"Racks as files", []*cobra.Command{c.exportCommand(), c.planCommand(), c.applyCommand()}},
		{"Getting started", []*cobra.Command{c.setupCommand(), c.doctorCommand()}},
		{"Applies", []*cobra.Command{c.appliesCommand(), c.watchCommand(), c.cancelCommand()}},
		{"The fleet", []*cobra.Command{c.rolloutCommand(), c.rolloutsCommand(), c.eventsCommand(), c.webhooksCommand()}},
		{"Change control", []*cobra.Command{c.proposalsCommand(), c.freezesCommand()}},
		{"The past", []*cobra.Command{c.historyCommand(), c.diffCommand(), c.revertCommand(), c.auditCommand()}},
		{"The cluster", []*cobra.Command{c.nodesCommand(), c.driftCommand(), c.reconcileCommand(), c.importCommand(), c.manifestsCommand()}},
		{"Karpenter", []*cobra.Command{c.poolsCommand(), c.adviceCommand(), c.disruptionCommand(), c.placementCommand(), c.convertCommand()}},
		{"Access", []*cobra.Command{c.loginCommand(), c.logoutCommand(), c.whoamiCommand(), c.tokensCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(c.offline(&cobra.Command{Use: "version", Short: "Print rackctl's version"}, func(context.Context, []string) error {
		return c.answer(map[string]string{"version": version}, func(p *display.Printer) { p.Line("rackctl %s", version) })
	}))
	return root
}

// action is the work of a command.
type action func(ctx context.Context, args []string) error

// offline sets up a command that needs no login. Its Use says how many arguments it takes.
func (c *cli) offline(cmd *cobra.Command, run action) *cobra.Command {
	cmd.Args = checkArgs
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		formats := append([]string{formatText, formatJSON}, strings.Fields(cmd.Annotations[moreFormats])...)
		if c.format = strings.ToLower(c.format); !slices.Contains(formats, c.format) {
			return usageError(cmd, fmt.Errorf("-o takes %s, not %q", strings.Join(formats, " or "), c.format))
		}
		return run(cmd.Context(), args)
	}
	return cmd
}

// moreFormats is the annotation that lists a command's further values of --output.
const moreFormats = "formats"

// online sets up a command that talks to the server.
func (c *cli) online(cmd *cobra.Command, run action) *cobra.Command {
	return c.offline(cmd, func(ctx context.Context, args []string) error {
		if err := c.connect(); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

// onRack sets up a command that acts on the rack of -r.
func (c *cli) onRack(cmd *cobra.Command, run func(ctx context.Context, rack string, args []string) error) *cobra.Command {
	return c.online(cmd, func(ctx context.Context, args []string) error {
		rack, err := c.rack(ctx)
		if err != nil {
			return err
		}
		return run(ctx, rack, args)
	})
}

// onRackOrFleet is onRack, unless --selector or --all is given. The selector of --all is empty.
func (c *cli) onRackOrFleet(cmd *cobra.Command, one, many func(ctx context.Context, rackOrSelector string) error) *cobra.Command {
	var selector optional
	var all bool
	cmd.Flags().Var(&selector, "selector", "in place of -r, the labels of many racks, such as env=prod")
	cmd.Flags().BoolVar(&all, "all", false, "in place of -r, every rack")
	cmd.MarkFlagsMutuallyExclusive("selector", "all")
	return c.online(cmd, func(ctx context.Context, _ []string) error {
		switch {
		case selector.value == nil && !all:
			rack, err := c.rack(ctx)
			if err != nil {
				return err
			}
			return one(ctx, rack)
		case c.rackFlag.value != nil || selector.blank():
			return errors.New("give one of -r RACK, --selector LABELS and --all")
		}
		return many(ctx, selector.String())
	})
}

// rackName does not let an empty -r, as from a variable that is not set, fall back on RACKD_RACK.
func (c *cli) rackName() string {
	if c.rackFlag.value != nil {
		return *c.rackFlag.value
	}
	return dial.Setting("RACKD_RACK")
}

// rack is the rack to act on, which is never guessed.
func (c *cli) rack(ctx context.Context) (string, error) {
	if name := c.rackName(); name != "" || c.rackFlag.value != nil {
		return name, checkName("a rack", name)
	}
	message := "name the rack with -r RACK, or set RACKD_RACK"
	if names, err := c.rackNames(ctx, ""); err == nil && len(names) > 0 {
		message += "; the racks are " + display.Clip(strings.Join(names, ", "), 200)
	}
	return "", errors.New(message)
}

// checkName refuses the names that would make a URL's path lead elsewhere.
func checkName(of, name string) error {
	if strings.Trim(name, ". ") == "" {
		return fmt.Errorf("%q does not name %s", name, of)
	}
	return nil
}

// answer prints a command's result in the chosen format.
func (c *cli) answer(value any, draw func(*display.Printer)) error {
	switch {
	case c.format != formatJSON:
		draw(c.stdout)
		return nil
	case c.gathered != nil:
		part, err := json.Marshal(value)
		*c.gathered = append(*c.gathered, part)
		return err
	}
	c.answered = true
	return c.stdout.JSON(value)
}

// done prints the result of a command that has only a short message.
func (c *cli) done(value any, what string) error {
	return c.answer(value, func(p *display.Printer) { p.Outcome(what, display.Green, "OK") })
}

// progressOutput is where a command reports its progress: stdout, unless that is kept for JSON.
func (c *cli) progressOutput() *display.Printer {
	if c.format == formatJSON {
		return c.stderr
	}
	return c.stdout
}

func (c *cli) notice(format string, args ...any) {
	c.stderr.Level(client.LevelNotice, fmt.Sprintf(format, args...))
}
