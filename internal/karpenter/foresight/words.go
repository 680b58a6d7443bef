package foresight

import (
	"fmt"
	"strings"
)

// list joins items as a sentence does, and counts those after the first few.
func list[S ~string](items []S, conjunction string) string {
	const shown = 6
	var words []string
	for _, item := range items[:min(len(items), shown)] {
		words = append(words, string(item))
	}
	if len(items) > shown {
		words = append(words, fmt.Sprintf("%d more", len(items)-shown))
	}
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}

func describeRequirement(r written) string {
	if len(r.Values) == 0 {
		return fmt.Sprintf("%s %s", r.Key, r.Operator)
	}
	return fmt.Sprintf("%s %s [%s]", r.Key, r.Operator, strings.Join(r.Values, ", "))
}

func describeRequirements(requirements []written) string {
	words := make([]string, len(requirements))
	for i, r := range requirements {
		words[i] = describeRequirement(r)
	}
	return list(words, "and")
}
