package display

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/wording"
)

// Clip shortens text to a number of characters, the ellipsis included.
func Clip(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s…", most-1, text)
}

// Value is a parameter's value, where nil is unset.
func Value(value *string) string {
	if value == nil {
		return "(unset)"
	}
	return *value
}

// Local is a time on the user's clock, in a form that --at, --since and --until read back.
func Local(t time.Time) string { return t.Local().Format(time.DateTime) }

// Relative is a time such as "5m ago" or "in 3d". Beyond a month it is the date.
func Relative(t, now time.Time) string {
	const day = 24 * time.Hour
	var amount string
	switch span := now.Sub(t).Abs(); {
	case span < 5*time.Second:
		return "just now"
	case span < time.Minute:
		amount = fmt.Sprintf("%ds", span/time.Second)
	case span < time.Hour:
		amount = fmt.Sprintf("%dm", span/time.Minute)
	case span < 2*day:
		amount = fmt.Sprintf("%dh", span/time.Hour)
	case span <= 30*day:
		amount = fmt.Sprintf("%dd", span.Round(day)/day)
	default:
		return t.In(now.Location()).Format(time.DateOnly)
	}
	if t.After(now) {
		return "in " + amount
	}
	return amount + " ago"
}

// Span is a duration to the second.
func Span(d time.Duration) string { return max(d, 0).Round(time.Second).String() }

// Actor names a token, and the user that it acted for.
func Actor(token, onBehalfOf string) string {
	if onBehalfOf == "" {
		return token
	}
	return onBehalfOf + " via " + token
}

// SetCommand is the command that sets these parameters, ready to paste into a shell.
func SetCommand(rack string, params map[string]string) string {
	words := []string{"rackctl params set -r", wording.ShellWord(rack)}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		words = append(words, wording.ShellWord(name+"="+params[name]))
	}
	return strings.Join(words, " ")
}
