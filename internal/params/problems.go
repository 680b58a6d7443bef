package params

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// MaxProblems is how many problems are listed for one parameter.
const MaxProblems = 500

// isBlank includes the byte order mark, which comes along when a file's contents are pasted.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func trim(text string) string { return strings.TrimFunc(text, isBlank) }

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

// Unknown is the problem with a name that is not in the catalogue. For a misspelling it gives the nearest one that is.
func Unknown(name string) rack.Problem {
	quoted := wording.Quote(trim(name))
	shown := quoted[1 : len(quoted)-1]
	message := fmt.Sprintf("unknown parameter '%s'", shown)
	switch meant, edits := wording.Nearest(shown, names()); {
	case isConvoxOnly(name):
		message = fmt.Sprintf("parameter '%s' is Convox's: rackd does not manage this, and leaves what it sets as it is", shown)
	case edits <= max(2, len(meant)/3):
		message += fmt.Sprintf(" (did you mean '%s'?)", meant)
	}
	return rack.Problem{Param: shown, Message: message}
}
