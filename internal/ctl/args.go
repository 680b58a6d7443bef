package ctl

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/internal/ctl/input"
)

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// formatIn finds --output in a command line that may have been refused before that flag was reached.
func formatIn(args []string) string {
	lenient := &cobra.Command{FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}}
	format := lenient.Flags().StringP("output", "o", formatText, "")
	_ = lenient.ParseFlags(args) // the real error is being reported
	return strings.ToLower(*format)
}

// checkArgs checks a command's arguments against its Use, where NAME is required, [NAME] is optional and ... is any number.
func checkArgs(cmd *cobra.Command, args []string) error {
	wanted := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) < len(wanted) && !strings.HasPrefix(wanted[len(args)], "["):
		return usageError(cmd, fmt.Errorf("%s is missing", wanted[len(args)]))
	case len(args) <= len(wanted) || strings.Contains(cmd.Use, "..."):
		return nil
	}
	extra := args[len(wanted)]
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(extra); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s %s?", extra, cmd.CommandPath(), near[0])
	}
	return usageError(cmd, fmt.Errorf("unexpected argument %q", extra))
}

// optional is a text flag that distinguishes absent, which is nil, from empty.
type optional struct{ value *string }

func (o *optional) Set(text string) error { o.value = &text; return nil }
func (o *optional) Type() string          { return "string" }

func (o *optional) String() string {
	if o.value == nil {
		return ""
	}
	return *o.value
}

// blank reports whether the flag was given, but without a value.
func (o *optional) blank() bool { return o.value != nil && strings.TrimSpace(*o.value) == "" }

// oneRack is the flag that names a rack. A second rack is refused, since only one would be acted on.
type oneRack struct{ optional }

func (r *oneRack) Set(name string) error {
	if r.value != nil && *r.value != name {
		return fmt.Errorf("%q is named already, and a command takes one rack; rackctl rollout changes several", *r.value)
	}
	return r.optional.Set(name)
}

// number is a flag for a count that may be absent. It is decimal, so 010 is ten.
type number struct{ value *int }

func (n *number) Type() string { return "int" }

func (n *number) Set(text string) error {
	parsed, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a whole number of 0 or more", text)
	}
	n.value = &parsed
	return nil
}

func (n *number) String() string {
	if n.value == nil {
		return ""
	}
	return strconv.Itoa(*n.value)
}

// timeFlag is a flag for a time in the past, which it holds in RFC 3339.
type timeFlag struct {
	optional
	edge input.Edge
}

func (m *timeFlag) Type() string { return "time" }

func (m *timeFlag) Set(text string) error {
	t, err := input.Past(text, m.edge, time.Now())
	if err != nil {
		return err
	}
	return m.optional.Set(t.UTC().Format(time.RFC3339Nano))
}

func parseRevision(text string) (int64, error) {
	revision, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || revision < 1 {
		return 0, fmt.Errorf("%q is not a revision; rackctl history shows their numbers", text)
	}
	return revision, nil
}
