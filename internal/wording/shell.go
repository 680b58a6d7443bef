package wording

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w/.][\w=,.:/+%@-]*$`)

// ShellWord writes text as one word of a POSIX shell's command line, in which nothing is expanded.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
