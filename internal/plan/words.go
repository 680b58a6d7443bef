package plan

import (
	"fmt"

	"github.com/rackd/rackd/internal/rack"
)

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
