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

// Unknown is the problem with a name that is not in the catalogue. It gives the nearest one that is.
func Unknown(name string) rack.Problem {
	quoted := wording.Quote(trim(name))
	shown := quoted[1 : len(quoted)-1]
	meant, _ := wording.Nearest(shown, names())
	return rack.Problem{Param: shown, Message: fmt.Sprintf("unknown parameter '%s' (did you mean '%s'?)", shown, meant)}
}
