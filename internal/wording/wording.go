// Package wording has the small pieces that messages are made of. It imports nothing else of rackd.
package wording

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Count writes "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists the first few of what may be many.
func Some(items []string) string { return First(8, items, ", ", " and ") }

// First joins at most n items with the separator, and then counts the others after beforeRest.
func First(n int, items []string, separator, beforeRest string) string {
	if len(items) <= n {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%s%d more", strings.Join(items[:n], separator), beforeRest, len(items)-n)
}

// maxEcho is how many characters of a user's text a message repeats.
const maxEcho = 80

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

// DidYouMean is a remark, with a leading space, that names the known word which a typed one
// resembles. It is empty if there is none.
func DidYouMean(typed string, known []string) string {
	if len(typed) > maxEcho {
		return ""
	}
	meant, edits := Nearest(typed, known)
	if meant == "" || edits > len(meant)/3 {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", meant)
}

// Nearest finds the known word that takes the fewest edits to reach, letter case aside. A word
// that merely adds to the typed one counts as close, however much it adds.
func Nearest(typed string, known []string) (word string, edits int) {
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

// WithoutRemedy takes the remedy off the end of a blocker's message, for a place that shows the two apart.
func WithoutRemedy(message, remedy string) string {
	if rest, carried := strings.CutSuffix(message, " "+remedy); carried {
		return strings.TrimSuffix(rest, ";")
	}
	return message
}
