package input

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
)

var rackCatalogue = []client.ParamInfo{{Name: "count", Type: "integer"}, {Name: "text", Type: "string"}, {Name: "doc", Type: "json"}}

func readRackFiles(t *testing.T, files map[string]string) (Racks, error) {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return ReadRacks(rackCatalogue, []string{dir})
}

func TestWhatIsExportedReadsBackTheSame(t *testing.T) {
	pieces := []string{"a", " ", "\n", "\r\n", "\t", "#", ": ", "- ", "null", "~", "on", "true", "010", "1.10", "1e3", "5", "<<", "*", "&", "!", "|", "'", `"`, `\`,
		"{", "[", "%", "@", "---", "2026-01-01", "\u00a0", "\u2028", "\u0085", "\ufeff", "\ufffd", "\x1b", "“", "é", "😀"}
	numbers := []json.Number{"0", "-1", "1.50", "1e3", "0.25", "12345678901234567890"}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (joined string) {
		for range 1 + random.IntN(3) {
			joined += pieces[random.IntN(len(pieces))]
		}
		return joined
	}
	for range 500 {
		document, err := json.Marshal(map[string]any{text(): text(), "list": []any{text(), numbers[random.IntN(len(numbers))], nil, true, []int{}, struct{}{}}})
		require.NoError(t, err)
		values := client.Values{"count": "7", "text": text(), "doc": string(document)}
		file, err := FormatRack(rackCatalogue, "007", values)
		require.NoError(t, err)
		read, err := readRackFiles(t, map[string]string{"r.yaml": string(file)})
		require.NoError(t, err, "%s", file)
		require.Equal(t, "007", read.Files[0].Rack)
		require.Equal(t, client.TypedValues{"count": "7", "text": values["text"], "doc": values["doc"]}, read.Files[0].Values, "%s", file)
	}
}

func TestRackFilesThatCannotBeRead(t *testing.T) {
	for text, want := range map[string]string{
		"rack: a\n":                                "line 1: a rack's file has",
		"count: 1\n":                               "line 1: a rack's file has",
		"rack: a\nparams:\ncount: 1\n":             `line 3: "count" is outside`,
		"rack: [a, b]\nparams: {}\n":               "line 1: rack takes the name",
		"rack: a\nparams:\n  - count: 1\n":         "line 2: params takes a map",
		"rack: a\nparams: {}\nParams: {}\n":        "line 3: \"params\" is also on line 2",
		"rack: a\nparams:\n  count: 1\n  count: 2": "line 4: duplicate key",
		"rack: other\nparams: {}\n":                `line 1: rack "other" is also in`,
		"rack: a\nparams: {}\n---\nrack: b\n":      "line 4: a second YAML document",
	} {
		_, err := readRackFiles(t, map[string]string{"other.yaml": "rack: other\nparams:\n", "r.yaml": text, ".r.yaml": "?"})
		require.ErrorContains(t, err, "r.yaml, "+want)
	}
}
