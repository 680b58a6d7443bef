package input

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/rackd/rackd/client"
)

// DefaultMark follows a value that nobody set, in the output of `rackctl params --all`.
const DefaultMark = "(default)"

var (
	// A row is a name, and then either an = or the gap before the column of values.
	listingRow = regexp.MustCompile(`^([A-Za-z][\w.-]*)(?:[\s\p{Zs}]*(=)|[\s\p{Zs}]+|$)(.*)$`)
	// terminalNoise matches what a terminal shows around the rows. The convox CLI does print "waring".
	terminalNoise = regexp.MustCompile(`(?i)^((warn?ing|notice|error):|[$%>] |PS .*> )`)
	yamlKey       = regexp.MustCompile(`^[\w.-]+\s*:`)
	masked        = regexp.MustCompile(`^\*{3,}$`)
	quotedValue   = regexp.MustCompile(`^(?:('[^']*')|"((?:[^"\\]|\\.)*)")[\s\p{Zs}]*(?:#.*)?$`)
	comment       = regexp.MustCompile(`[\s\p{Zs}]+#.*$`)
)

// isListing distinguishes the output of `convox rack params` from JSON and YAML, by its first line.
func isListing(f File) bool {
	for line := range strings.Lines(f.Text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !terminalNoise.MatchString(line) {
			return listingRow.MatchString(line) && !yamlKey.MatchString(line) && (!isDocumentPath(f.Name) || !hasYAMLKeys(f))
		}
	}
	return !isDocumentPath(f.Name)
}

func hasYAMLKeys(f File) bool {
	for line := range strings.Lines(f.Text) {
		if yamlKey.MatchString(line) && !terminalNoise.MatchString(line) {
			return true
		}
	}
	return false
}

// fromListing keeps the rows that rackd can use, and notes each of the others. A Convox rack has
// many parameters that are none of rackd's business, so here an unknown name is no error.
func (g *gatherer) fromListing(f File) (entries []entry) {
	var unmanaged, empty []string
	for _, row := range g.listingRows(f) {
		info, managed := g.catalogue[client.FoldName(row.name)]
		switch {
		case !managed && !row.typed:
			unmanaged = append(unmanaged, row.name)
		case masked.MatchString(row.value):
			g.note("%s: skipped %s, whose value is masked; save the output with --reveal", row.place, row.name)
		case row.value == "" && !info.Clearable && !row.typed:
			empty = append(empty, row.name)
		default:
			if row.value == "" {
				g.note("%s: %s has no value, which asks to unset it", row.place, row.name)
			}
			entries = append(entries, row.entry)
		}
	}
	if unmanaged != nil {
		g.note("%s: skipped what rackd does not manage: %s", f.Name, strings.Join(unmanaged, ", "))
	}
	if empty != nil {
		g.note("%s: skipped what has no value and, from a file, cannot be unset: %s", f.Name, strings.Join(empty, ", "))
	}
	return entries
}

type row struct {
	entry
	typed bool // as KEY=VALUE, which no program prints, so an unknown name is a mistake
}

// tidy takes the space from around the value and, if it was typed, its quotes and the comment after it.
func (r *row) tidy() {
	text := strings.TrimSpace(r.value)
	quoted := quotedValue.FindStringSubmatch(text)
	switch {
	case !r.typed:
	case quoted != nil && quoted[1] != "":
		text = strings.Trim(quoted[1], "'")
	case quoted != nil:
		text = strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[2])
	case opensJSON(text):
		var document json.RawMessage
		if json.NewDecoder(strings.NewReader(text)).Decode(&document) == nil && comment.ReplaceAllString(text[len(document):], "") == "" {
			text = string(document)
		}
	default:
		text = comment.ReplaceAllString(r.value, "")
	}
	r.value = strings.TrimSpace(text)
}

func (g *gatherer) listingRows(f File) (rows []row) {
	const maxProblems = 20
	lines := strings.Split(f.Text, "\n")
	for i := 0; i < len(lines) && len(g.problems) < maxProblems; i++ {
		line := strings.TrimSpace(lines[i])
		switch match := listingRow.FindStringSubmatch(line); {
		case line == "" || line[0] == '#':
		case strings.HasPrefix(line, "ERROR:"):
			g.refuse(f.errorAt(i+1, "the command that wrote this file failed: %.200s", line))
		case terminalNoise.MatchString(line):
			g.note("%s: skipped %.80q", f.place(i+1), line)
		case match == nil:
			g.refuse(f.errorAt(i+1, "expected a name and a value, as `convox rack params` prints them, not %.60q", line))
		default:
			row := row{entry{name: match[1], value: strings.TrimSuffix(match[3], DefaultMark), place: f.place(i + 1)}, match[2] != ""}
			row.tidy()
			if opensJSON(row.value) && !json.Valid([]byte(row.value)) {
				// A document of several lines goes on below, indented to the column of values.
				first := i
				for i+1 < len(lines) && indentOf(lines[i+1]) > indentOf(lines[first]) {
					i++
				}
				row.value = strings.Join(append([]string{row.value}, lines[first+1:i+1]...), "\n")
				row.tidy()
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
