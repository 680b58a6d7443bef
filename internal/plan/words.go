package plan

import (
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// some lists the first few of what may be many.
func some(items []string) string {
	const shown = 8
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

// describe puts one changed field in words.
func describe(field rack.FieldDiff) string {
	switch {
	case field.Old == "":
		return fmt.Sprintf("add %s %.120s", field.Path, field.New)
	case field.New == "":
		return fmt.Sprintf("remove %s %.120s", field.Path, field.Old)
	}
	return fmt.Sprintf("%s %.120s -> %.120s", field.Path, field.Old, field.New)
}
