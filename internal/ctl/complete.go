package ctl

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

// completionLimit keeps a slow server from freezing the shell.
const completionLimit = 5 * time.Second

// source asks the server for the completions of typed.
type source func(ctx context.Context, typed string) ([]string, error)

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func words[T ~string](choices ...T) cobra.CompletionFunc {
	return cobra.FixedCompletions(each(choices, func(choice T) string { return string(choice) }), cobra.ShellCompDirectiveNoFileComp)
}

func each[T any](items []T, word func(T) string) []string {
	found := make([]string, len(items))
	for i, item := range items {
		found[i] = word(item)
	}
	return found
}

func firstArg(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// unnamed leaves out what the earlier arguments already name.
func unnamed(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		found, directive := complete(cmd, args, typed)
		return slices.DeleteFunc(found, func(word string) bool { return slices.Contains(args, word) }), directive
	}
}

// completion offers nothing if anything fails: a shell has nowhere to show an error.
func (c *cli) completion(from source) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
		defer cancel()
		var found []string
		if c.connect() == nil {
			found, _ = from(ctx, typed)
		}
		found = slices.DeleteFunc(found, func(word string) bool { return !strings.HasPrefix(word, typed) })
		return each(found, display.Clean), cobra.ShellCompDirectiveNoFileComp
	}
}

func (c *cli) rackNames(ctx context.Context, typed string) ([]string, error) {
	racks, err := c.readRacks(ctx, client.ListRacksParams{Search: &typed})
	return each(racks.Items, func(r client.Rack) string { return r.Name }), err
}

func (c *cli) paramNames(ctx context.Context, _ string) ([]string, error) {
	catalogue, err := c.readCatalogue(ctx, nil)
	return each(catalogue.Items, func(info client.ParamInfo) string { return info.Name }), err
}

func (c *cli) unsettableNames(ctx context.Context, _ string) ([]string, error) {
	catalogue, err := c.readCatalogue(ctx, nil)
	unsettable := slices.DeleteFunc(catalogue.Items, func(info client.ParamInfo) bool { return info.Fixed || info.OneWay })
	return each(unsettable, func(info client.ParamInfo) string { return info.Name }), err
}

// managedGroups are the node groups that a trim or a roll can name.
func (c *cli) managedGroups(ctx context.Context) ([]client.NodeGroup, error) {
	rack, err := c.rack(ctx)
	if err != nil {
		return nil, err
	}
	resp, err := c.api.ListNodeGroupsWithResponse(ctx, rack)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(resp.JSON200.Items, func(g client.NodeGroup) bool { return g.Kind == client.GroupRoleOther }), nil
}

func (c *cli) nodeGroupNames(ctx context.Context, _ string) ([]string, error) {
	groups, err := c.managedGroups(ctx)
	return each(groups, func(g client.NodeGroup) string { return g.Name }), err
}

func (c *cli) latestReleases(ctx context.Context, _ string) ([]string, error) {
	groups, err := c.managedGroups(ctx)
	releases := each(groups, func(g client.NodeGroup) string { return g.LatestRelease })
	slices.Sort(releases)
	return slices.DeleteFunc(slices.Compact(releases), func(release string) bool { return release == "" }), err
}

func (c *cli) groupNames(ctx context.Context, _ string) (groups []string, err error) {
	catalogue, err := c.readCatalogue(ctx, nil)
	for _, info := range catalogue.Items {
		groups = append(groups, info.Groups...)
	}
	slices.Sort(groups)
	return slices.Compact(groups), err
}

func (c *cli) tokenNames(ctx context.Context, _ string) ([]string, error) {
	tokens, err := c.readTokens(ctx, false)
	return each(tokens.Items, func(t client.Token) string { return t.Name }), err
}

func (c *cli) applyIDs(ctx context.Context, _ string) ([]string, error) {
	rack, err := c.rack(ctx)
	if err != nil {
		return nil, err
	}
	applies, err := c.readApplies(ctx, rack, nil, 25)
	return each(applies.Items, func(a client.Apply) string { return a.ID }), err
}

// completeAssignment offers KEY=, with no space after it.
func (c *cli) completeAssignment(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if strings.Contains(typed, "=") {
		return nil, cobra.ShellCompDirectiveDefault // perhaps the path of a document
	}
	names, directive := c.completion(c.paramNames)(cmd, args, typed)
	return each(names, func(name string) string { return name + "=" }), directive | cobra.ShellCompDirectiveNoSpace
}
