package params

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/rackd/rackd/internal/rack"
)

// MaxProblems is how many problems are listed for one parameter.
const MaxProblems = 500

// maxEcho is how many characters of a user's text a message repeats.
const maxEcho = 80

// isBlank takes in the byte order mark, which comes along when a file's contents are pasted.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func trim(text string) string { return strings.TrimFunc(text, isBlank) }

// Quote makes a user's text short and safe to repeat in a message.
func Quote(text string) string {
	if clipped := fmt.Sprintf("%.*s", maxEcho, text); len(clipped) < len(text) {
		text = clipped + "..."
	}
	return strconv.Quote(text)
}

// Either joins options as "a, b or c".
func Either(options []string) string {
	last := len(options) - 1
	if last < 1 {
		return strings.Join(options, "")
	}
	return strings.Join(options[:last], ", ") + " or " + options[last]
}

func needsQuotes(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
}

// PathStep is the part of a JSON path that selects a key: .name, or ["example.com/name"].
func PathStep(key string) string {
	if key != "" && len(key) <= maxEcho && !strings.ContainsFunc(key, needsQuotes) {
		return "." + key
	}
	return "[" + Quote(key) + "]"
}

// ProblemAt makes the problem whose message is the parameter, the path within it, and then the text.
func ProblemAt(param, path, text string) rack.Problem {
	path = strings.TrimPrefix(path, ".")
	subject := param
	switch {
	case strings.HasPrefix(path, "["):
		subject += path
	case path != "":
		subject += "." + path
	}
	return rack.Problem{Param: param, Path: path, Message: subject + " " + text}
}

// Unknown is the problem with a name that is not in the catalogue. It gives the nearest one that is.
func Unknown(name string) rack.Problem {
	quoted := Quote(trim(name))
	shown := quoted[1 : len(quoted)-1]
	meant, _ := nearest(shown, names())
	return rack.Problem{Param: shown, Message: fmt.Sprintf("unknown parameter '%s' (did you mean '%s'?)", shown, meant)}
}

// DidYouMean is a remark, with a leading space, that names the known word which a typed one
// resembles. It is empty if there is none.
func DidYouMean(typed string, known []string) string {
	if len(typed) > maxEcho {
		return ""
	}
	meant, edits := nearest(typed, known)
	if meant == "" || edits > len(meant)/3 {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", meant)
}

// nearest finds the known word that takes the fewest edits to reach, letter case aside. A word
// that merely adds to the typed one counts as close, however much it adds.
func nearest(typed string, known []string) (word string, edits int) {
	typed = strings.ToLower(typed)
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		d := distance(typed, lower)
		if len(typed) > 3 && strings.Contains(lower, typed) {
			d = min(d, 2+d/8)
		}
		if word == "" || d < edits {
			word, edits = candidate, d
		}
	}
	return word, edits
}

// distance is the Levenshtein distance in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
