package display

import (
	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/jsondiff"
	"github.com/rackd/rackd/internal/wording"
)

// shortChange is the most text, before and after, that goes on one line.
const shortChange = 60

// unseenChange is for two documents that read the same.
const unseenChange = "only the order of keys, or user data that is hidden from you"

// Changes lists values before and after. Of a document it lists the paths that differ.
func (p *Printer) Changes(changes []client.Change) {
	var rows [][]string
	var long []client.Change
	for _, change := range changes {
		before, after := valueBefore(change), Value(change.New)
		if _, byPath := pathsOf(change); !byPath && len(before)+len(after) <= shortChange {
			rows = append(rows, []string{change.Param, before + " -> " + after})
		} else {
			long = append(long, change)
		}
	}
	p.table("  ", Plain, rows)
	for _, change := range long {
		p.longChange(change)
	}
}

func (p *Printer) longChange(change client.Change) {
	p.Line("  %s", change.Param)
	paths, byPath := pathsOf(change)
	if !byPath {
		p.Toned(Red, "    - %s", valueBefore(change))
		p.Toned(Green, "    + %s", Value(change.New))
	} else if len(paths) == 0 {
		p.Toned(Dim, "    %s", unseenChange)
	}
	present := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	for _, path := range paths {
		p.fieldDiff("    ", client.FieldDiff{Path: path.Path, Old: present(path.Old), New: present(path.New)})
	}
}

// pathsOf is false unless the change edits a document. One that is set or unset reads best whole.
func pathsOf(change client.Change) ([]jsondiff.Change, bool) {
	if change.Old == nil || change.New == nil {
		return nil, false
	}
	return jsondiff.Between(change.Old, change.New)
}

// Brief is a change in about the width of a table's cell.
func Brief(change client.Change, width int) string {
	paths, byPath := jsondiff.Between(change.Old, change.New)
	if len(paths) > 0 && paths[0].Path == "" {
		byPath = false
	}
	if !byPath {
		return Clip(Value(change.Old), width/2) + " -> " + Clip(Value(change.New), width/2)
	}
	if len(paths) == 0 {
		return unseenChange
	}
	marked := make([]string, len(paths))
	for i, path := range paths {
		switch {
		case path.Old == "":
			marked[i] = "+" + path.Path
		case path.New == "":
			marked[i] = "-" + path.Path
		default:
			marked[i] = path.Path + ": " + Clip(path.Old, width/4) + " -> " + Clip(path.New, width/4)
		}
	}
	return wording.First(2, marked, ", ", " and ")
}

func valueBefore(change client.Change) string {
	if change.WasUnmanaged {
		return "(unmanaged)"
	}
	return Value(change.Old)
}

func (p *Printer) fieldDiff(indent string, field client.FieldDiff) {
	var rolls string
	if field.Rolls {
		rolls = "  (replaces the pool's nodes)"
	}
	switch {
	case field.Old == nil:
		p.Toned(Green, "%s+ %s: %s%s", indent, field.Path, Value(field.New), rolls)
	case field.New == nil:
		p.Toned(Red, "%s- %s: %s%s", indent, field.Path, *field.Old, rolls)
	case len(*field.Old)+len(*field.New) > shortChange:
		p.Toned(Yellow, "%s~ %s%s", indent, field.Path, rolls)
		p.Toned(Red, "%s    - %s", indent, *field.Old)
		p.Toned(Green, "%s    + %s", indent, *field.New)
	default:
		p.Toned(Yellow, "%s~ %s: %s -> %s%s", indent, field.Path, *field.Old, *field.New, rolls)
	}
}
