package params

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/wording"
)

// maxDepth is several times the depth of any Karpenter spec.
const maxDepth = 32

// A shape is what a JSON parameter holds.
type shape struct {
	name  string // with its article
	empty string // the document that clears the parameter
	check parser // of a compact document of this shape
}

var anObject = shape{"a JSON object", "{}", withinSize}

func withinSize(compact string) (string, []problem) {
	if len(compact) > MaxDocumentBytes {
		return refuse("is %d bytes as compact JSON, over the limit of %d KiB", len(compact), MaxDocumentBytes>>10)
	}
	return compact, nil
}

func listOfAtMost(count int) shape {
	return shape{"a JSON list", "[]", func(compact string) (string, []problem) {
		if n := len(entries(compact)); n > count {
			return refuse("has %d entries, over the limit of %d", n, count)
		}
		return withinSize(compact)
	}}
}

func entries(list string) (found []json.RawMessage) {
	_ = json.Unmarshal([]byte(list), &found) // an unset parameter has no entries
	return found
}

// document is JSON, raw or in base64. It reads as compact JSON text, which is empty when unset.
func document(s shape) syntax[string] {
	return syntax[string]{kind: TypeJSON, decode: verbatim, parse: func(text string) (string, []problem) {
		if !opensJSON(text) {
			if strings.HasSuffix(strings.ToLower(text), ".json") {
				return refuse("is the file name %s, but the server opens no files: "+
					"the client must read the file and send its contents, as rackctl does", wording.Quote(text))
			}
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
			if err != nil || !opensJSON(trim(string(decoded))) {
				return refuse("must be %s, as UTF-8 text or in base64, not %s", s.name, wording.Quote(text))
			}
			text = trim(string(decoded))
		}
		compact, err := formats.CompactJSON(text, maxDepth)
		switch {
		case err != nil:
			return refuse("is not valid JSON at %v", err)
		case compact[0] != s.empty[0]:
			return refuse("must be %s, written between %c and %c", s.name, s.empty[0], s.empty[1])
		case compact == s.empty:
			return "", nil
		}
		return s.check(compact)
	}}
}

func opensJSON(text string) bool {
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}
