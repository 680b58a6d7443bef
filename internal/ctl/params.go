package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
	"github.com/rackd/rackd/internal/wording"
)

func (c *cli) addGroup(cmd *cobra.Command, group *optional) {
	cmd.Flags().VarP(group, "group", "g", "only the parameters of this group, such as karpenter or scaling")
	completeFlag(cmd, "group", c.completion(c.groupNames))
}

func (c *cli) paramsCommand() *cobra.Command {
	var group optional
	var all bool
	var revision number
	at := timeFlag{edge: input.Last}
	cmd := c.onRack(&cobra.Command{
		Use:   "params",
		Short: "Show, set, unset and describe parameters",
		Long:  "Show the values that are set on a rack. A parameter that is not listed is at its default, unless a note says that it is unmanaged.",
		Example: `  rackctl params -r my-rack -g karpenter --all
  rackctl params -r my-rack --at 2h`,
	}, func(ctx context.Context, rack string, _ []string) error {
		query := client.GetParamsParams{Group: group.value, At: at.value}
		if revision.value != nil {
			query.Revision = new(int64(*revision.value))
		}
		return c.showParams(ctx, rack, query, all)
	})
	c.addGroup(cmd, &group)
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include the defaults")
	cmd.Flags().Var(&at, "at", `as they stood at a time: 2026-03-01, "2026-03-01 14:30", RFC 3339, or 2h or 7d ago`)
	cmd.Flags().Var(&revision, "revision", "as they stood at a revision")
	cmd.AddCommand(c.setCommand(), c.unsetCommand(), c.describeCommand())
	return cmd
}

func (c *cli) showParams(ctx context.Context, rack string, query client.GetParamsParams, all bool) error {
	resp, err := c.api.GetParamsWithResponse(ctx, rack, &query)
	if err != nil {
		return err
	}
	stored := resp.JSON200.Params
	if all {
		query.At, query.Revision, query.View = nil, &resp.JSON200.Revision, new(client.ViewEffective)
		if resp, err = c.api.GetParamsWithResponse(ctx, rack, &query); err != nil {
			return err
		}
	}
	return c.answer(resp.JSON200, func(p *display.Printer) {
		if len(resp.JSON200.Params) == 0 {
			c.stderr.Line("Nothing is set, so the defaults are in force. --all shows them.")
		}
		p.Table(nil, valueRows(resp.JSON200.Params, stored))
		if unmanaged := resp.JSON200.Unmanaged; len(unmanaged) > 0 {
			names := wording.Count(len(unmanaged), "parameter") + " (--all names them)"
			if all {
				names = strings.Join(unmanaged, ", ")
			}
			c.stderr.Prose(display.Yellow, "Unmanaged: ", names+". rackd leaves them as the cluster has them until they are set, or read with: rackctl import -r "+rack)
		}
	})
}

// valueRows has the form of `convox rack params`, which `params set -f` reads back.
func valueRows(values, stored map[string]string) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		if _, set := stored[name]; !set {
			value += " " + input.DefaultMark
		}
		rows = append(rows, []string{name, value})
	}
	return rows
}

func addFiles(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "file", "f", nil, `a JSON or YAML map of parameters, or saved output of "convox rack params"; - is standard input`)
}

func (c *cli) setCommand() *cobra.Command {
	var flags changeFlags
	var paths []string
	cmd := c.onRack(&cobra.Command{
		Use:   "set [KEY=VALUE...]",
		Short: "Change parameters, and follow the apply",
		Long: `Change parameters, and follow the apply. It exits 0 only if the apply succeeds.

KEY= unsets a clearable parameter. A JSON parameter takes JSON, base64, or the path of a
.json or .yaml file. Lowering a minimum removes no node without --trim. A risky change shows
its plan and asks first. Ctrl-C detaches.`,
		Example: `  rackctl params set karpenter_system_node_min_count_per_az=2 -r my-rack --reason "launch week"
  rackctl params set karpenter_config=pool.yaml -r my-rack --plan
  rackctl params set -f params.yaml -r my-rack --yes`,
		ValidArgsFunction: c.completeAssignment,
	}, func(ctx context.Context, rack string, args []string) error {
		if len(args)+len(paths) == 0 {
			return errors.New("give KEY=VALUE or -f FILE; rackctl params describe lists the keys")
		}
		params, err := c.readParams(ctx, paths, args)
		if err != nil {
			return err
		}
		err = c.runChange(ctx, rack, titles[client.ApplyKindSet], flags, client.PlanRequest{Params: params.Values})
		return withPlaces(err, params)
	})
	addFiles(cmd, &paths)
	flags.addTo(cmd)
	addOverwrite(cmd, &flags.overwriteDrift)
	addTrim(cmd, &flags.trim)
	return cmd
}

func (c *cli) unsetCommand() *cobra.Command {
	var flags changeFlags
	cmd := c.onRack(&cobra.Command{
		Use:   "unset KEY...",
		Short: "Return parameters to their defaults, and follow the apply",
		Long: `Remove the stored values of parameters, so that their defaults hold, and follow the apply.
It exits 0 only if the apply succeeds. Fixed and one-way parameters cannot be unset.`,
		Example: `  rackctl params unset node_disk -r my-rack --plan
  rackctl params unset karpenter_system_node_min_count_per_az -r my-rack --trim`,
		ValidArgsFunction: unnamed(c.completion(c.unsettableNames)),
	}, func(ctx context.Context, rack string, names []string) error {
		for _, name := range names {
			if strings.Contains(name, "=") {
				return fmt.Errorf("unset takes names without values, not %s", wording.Quote(name))
			}
		}
		return c.runChange(ctx, rack, titles[client.ApplyKindSet], flags, client.PlanRequest{Unset: names})
	})
	flags.addTo(cmd)
	addOverwrite(cmd, &flags.overwriteDrift)
	addTrim(cmd, &flags.trim)
	return cmd
}

func (c *cli) readParams(ctx context.Context, paths, args []string) (input.Params, error) {
	catalogue, err := retry(ctx, c, client.ShortRetry, func() (list[client.ParamInfo], error) { return c.readCatalogue(ctx, nil) })
	if err != nil {
		return input.Params{}, err
	}
	params, err := untilInterrupted(ctx, func() (input.Params, error) { return input.ReadParams(catalogue.Items, paths, args) })
	for _, note := range params.Notes {
		c.notice("%s", note)
	}
	return params, err
}

// withPlaces adds, to the server's refusal of a value, the file and line that it came from.
func withPlaces(err error, params input.Params) error {
	return reword(err, func(invalid client.InvalidValue) string {
		if place := params.PlaceOf(invalid.Param, invalid.Path); place != "" {
			return place + ": " + invalid.Message
		}
		return invalid.Message
	})
}

func (c *cli) readCatalogue(ctx context.Context, group *string) (list[client.ParamInfo], error) {
	return collect(0, func(size *int, cursor *string) (list[client.ParamInfo], error) {
		resp, err := c.api.ListCatalogueWithResponse(ctx, &client.ListCatalogueParams{Group: group, Limit: size, Cursor: cursor})
		if err != nil {
			return list[client.ParamInfo]{}, err
		}
		return list[client.ParamInfo](*resp.JSON200), nil
	})
}

func (c *cli) describeCommand() *cobra.Command {
	var group optional
	cmd := c.online(&cobra.Command{
		Use:               "describe [KEY]",
		Short:             "Explain a parameter, or list them all",
		ValidArgsFunction: firstArg(c.completion(c.paramNames)),
	}, func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			return c.describe(ctx, args[0])
		}
		catalogue, err := c.readCatalogue(ctx, group.value)
		if err != nil {
			return err
		}
		return showList(c, catalogue, columns[client.ParamInfo]{
			header: []string{"NAME", "TYPE", "DEFAULT", "GROUPS"},
			row: func(info client.ParamInfo) []string {
				return []string{info.Name, info.Type, defaultOf(info), strings.Join(info.Groups, ", ")}
			},
		})
	})
	c.addGroup(cmd, &group)
	return cmd
}

func defaultOf(info client.ParamInfo) string {
	if info.DefaultFrom != "" {
		return "from " + info.DefaultFrom
	}
	return cmp.Or(info.Default, "none")
}

func (c *cli) describe(ctx context.Context, name string) error {
	if err := checkName("a parameter", name); err != nil {
		return err
	}
	resp, err := c.api.GetParamInfoWithResponse(ctx, name)
	if err != nil {
		return err
	}
	info := *resp.JSON200
	rows := [][]string{{"Type", info.Type}, {"Default", defaultOf(info)}}
	add := func(when bool, label, text string) {
		if when {
			rows = append(rows, []string{label, text})
		}
	}
	add(info.Min != nil || info.Max != nil, "Range", rangeOf(info))
	add(len(info.Choices) > 0, "Choices", strings.Join(info.Choices, ", "))
	add(true, "Groups", strings.Join(info.Groups, ", "))
	add(info.MinVersion != "", "Version", info.MinVersion+" or later")
	add(info.Clearable, "Clearable", "yes, with "+info.Name+"=")
	add(!info.Clearable, "Clearable", "no")
	add(!info.Fixed && !info.OneWay, "Unset", "rackctl params unset "+info.Name)
	add(info.Fixed, "Fixed", "it is set at registration and never changes")
	add(info.OneWay, "One way", "once on, it cannot be turned off")
	return c.answer(info, func(p *display.Printer) {
		p.Toned(display.Bold, "%s", info.Name)
		p.Prose(display.Plain, "", info.Description)
		p.Blank()
		p.Table(nil, rows)
	})
}

func rangeOf(info client.ParamInfo) string {
	switch {
	case info.Min != nil && info.Max != nil:
		return fmt.Sprintf("%d to %d", *info.Min, *info.Max)
	case info.Min != nil:
		return fmt.Sprintf("%d or more", *info.Min)
	case info.Max != nil:
		return fmt.Sprintf("%d or less", *info.Max)
	}
	return ""
}

func (c *cli) fleetCommand() *cobra.Command {
	var unset bool
	cmd := c.online(&cobra.Command{
		Use:   "fleet KEY[=VALUE]",
		Short: "Show one parameter across all racks",
		Example: `  rackctl fleet node_type
  rackctl fleet karpenter_enabled=true
  rackctl fleet node_disk --default`,
		ValidArgsFunction: firstArg(c.completion(c.paramNames)),
	}, func(ctx context.Context, args []string) error {
		var query client.ListFleetValuesParams
		name, value, filtered := strings.Cut(args[0], "=")
		if err := checkName("a parameter", name); err != nil {
			return err
		}
		if filtered {
			query.Value = &value
		}
		if unset {
			query.Default = &unset
		}
		racks, err := collect(0, func(size *int, cursor *string) (list[client.FleetValue], error) {
			query.Limit, query.Cursor = size, cursor
			resp, err := c.api.ListFleetValuesWithResponse(ctx, name, &query)
			if err != nil {
				return list[client.FleetValue]{}, err
			}
			return list[client.FleetValue](*resp.JSON200), nil
		})
		if err != nil {
			return err
		}
		return showList(c, racks, columns[client.FleetValue]{
			header: []string{"RACK", "SOURCE", "VALUE"},
			none:   "No rack matches.",
			row: func(v client.FleetValue) []string {
				switch {
				case v.Stored:
					return []string{v.Rack, "set", v.Value}
				case v.Unmanaged:
					return []string{v.Rack, "unmanaged", "-"}
				}
				return []string{v.Rack, "default", v.Value}
			},
		})
	})
	cmd.Flags().BoolVar(&unset, "default", false, "only racks on which it is not set")
	return cmd
}
