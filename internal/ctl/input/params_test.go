package input_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/input"
)

var catalogue = []client.ParamInfo{
	{Name: "disk", Type: "integer"},
	{Name: "budget", Type: "string"},
	{Name: "families", Type: "list", Clearable: true},
	{Name: "config", Type: "json", Clearable: true},
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, name, text string, args ...string) (input.Params, error) {
	t.Helper()
	return input.ReadParams(catalogue, []string{write(t, name, text)}, args)
}

func TestEveryFormAndEncodingGivesTheSameValues(t *testing.T) {
	t.Parallel()
	want := client.TypedValues{"disk": "50", "budget": "10%", "families": "m5,c5", "config": `{"b":["é",1],"a":true}`}
	for name, text := range map[string]string{
		"p.json":      "{\n \"disk\": 50, \"budget\": \"10%\",\n \"families\": [\"m5\", \"c5\"],\n \"config\": {\"b\": [\"\\u00e9\", 1], \"a\": true}\n}\n",
		"output.json": `{"revision": 3, "params": {"disk": "50", "budget": "10%", "families": "m5,c5", "config": "{\"b\":[\"é\",1],\"a\":true}"}}`,
		"p.yaml":      "---\n# prod\ndisk: 50 # GiB\nbudget: 10%\nfamilies:\n- m5\n- c5\nconfig:\n  b: [é, 1]\n  a: True\n---\n",
		"merge.yaml":  "<<: {disk: 20, budget: 10%}\ndisk: 50\nfamilies: m5,c5\nconfig: {b: [é, 1], a: true}",
		"notes.yaml":  "disk: 50\nbudget: '10%'# a\nfamilies: [m5, c5]#b\nconfig: {b: [é, 1], a: true}# c",
		"yaml.txt":    "disk: 50\nbudget: '10%'\nfamilies: [m5, c5]\nconfig: {b: [é, 1], a: true}",
		"saved.txt":   "budget    10%\nconfig    {\"b\":[\"é\",1],\"a\":true}  \n\ndisk\t50\nfamilies  m5,c5\n",
		"saved.yaml":  "  budget 10% (default)\n  config {\"b\":[\"é\",1],\"a\":true}\n  DISK 50\n  families m5,c5\n",
		"quoted.env":  "budget='10%'\nconfig=\"{\\\"b\\\":[\\\"é\\\",1],\\\"a\\\":true}\" # a\ndisk=\"50\"\nfamilies = \"m5,c5\"#b",
		"notes.env":   "budget=10%\t# a\nconfig={\"b\":[\"é\",1],\"a\":true} # b\n  disk=50  # \"GiB\"\nfamilies=m5,c5\u00a0#",
		"pairs.env":   "budget=10%\nconfig={\"b\":[\"é\",1],\"a\":true}\ndisk = 50\nfamilies=m5,c5",
	} {
		for _, form := range []encoding.Encoding{
			unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		} {
			for _, end := range []string{"\n", "\r\n", "\r"} {
				saved, err := form.NewEncoder().String(strings.ReplaceAll(text, "\n", end))
				require.NoError(t, err)
				params, err := read(t, name, saved)
				require.NoError(t, err, name)
				require.Equal(t, want, params.Values, "%s as %v with %q", name, form, end)
			}
		}
	}
}

func TestAHashInsideAValueStays(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		`{"a":"b # c"}`: `{"a":"b # c"}`, `{"a":"b # c"} # d`: `{"a":"b # c"}`, `'{"a":"b # c"}' # d`: `{"a":"b # c"}`,
		"{\n  \"a\": \"b # c\"\n  } # d": "{\n  \"a\": \"b # c\"\n  }", `{"a":1} b # c`: `{"a":1} b # c`,
		`a#b`: `a#b`, `#a`: `#a`, `"a # b"`: `a # b`, `"a`: `"a`, `""`: ``, ` # a`: ``,
	} {
		params, err := read(t, "p.env", "config="+typed+"\n")
		require.NoError(t, err, typed)
		require.Equal(t, client.TypedValues{"config": want}, params.Values, typed)
	}
}

func TestYAMLKeepsWhatWasTyped(t *testing.T) {
	t.Parallel()
	for typed, inDocument := range map[string]string{
		"on": `"on"`, "no": `"no"`, "y": `"y"`, "010": `"010"`, "0o17": `"0o17"`, "0x1F": `"0x1F"`, "1.10": `"1.10"`, "1.0": `"1.0"`,
		"1e3": `"1e3"`, "1_000": `"1_000"`, "+5": `"+5"`, "10%": `"10%"`, "12:30": `"12:30"`, "2026-03-01": `"2026-03-01"`, ".inf": `".inf"`,
		"12345678901234567890": `"12345678901234567890"`, "0": "0", "-15": "-15", "0.25": "0.25", "false": "false",
	} {
		params, err := read(t, "p.yaml", "budget: "+typed+"\nconfig:\n  "+typed+": "+typed+"\n  quoted: '"+typed+"'\n")
		require.NoError(t, err)
		require.Equal(t, typed, params.Values["budget"])
		require.Equal(t, `{"`+typed+`":`+inDocument+`,"quoted":"`+typed+`"}`, params.Values["config"])
	}
}

func TestNullUnsetsAndSaysSo(t *testing.T) {
	t.Parallel()
	for _, null := range []string{"null", "~", "", `""`, "[]"} {
		params, err := read(t, "p.yaml", "config: {a: null}\nfamilies: "+null)
		require.NoError(t, err)
		require.Equal(t, client.TypedValues{"families": "", "config": `{"a":null}`}, params.Values)
		require.Contains(t, params.Notes[0], "line 2: families has no value, which asks to unset it")
	}
}

func TestRefusalsNameTheFileAndLine(t *testing.T) {
	t.Parallel()
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := '1'; i <= '9'; i++ {
		bomb += "a" + string(i) + ": &a" + string(i) + " [" + strings.Repeat("*a"+string(i-1)+", ", 8) + "]\n"
	}
	for _, c := range []struct{ name, text, want string }{
		{"p.yaml", "disk: 1\nbudget: 2\ndisk: 3\n", `, line 3: duplicate key "disk", which is also on line 1`},
		{"p.yaml", "disk: 1\nDisk: 3\n", ", line 2: disk is given twice"},
		{"p.yaml", "config:\n  a: 1\n  a: 2\n", `, line 3: duplicate key "a"`},
		{"p.yaml", "disk: 1\n---\nbudget: 2\n", ", line 3: a second YAML document"},
		{"p.yaml", "disk: a: b\n", ", line 1: not valid YAML"},
		{"p.yaml", "disk 1\nbudget: 2\n", ", line 2: not valid YAML"},
		{"p.yaml", "config:\n  a: 1\n  b:\n    c: 1\n   d: 2\n", ", line 5: not valid YAML"},
		{"p.yaml", "disk: 1\nconfig:\n\ta: 1\n", ", line 3: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"p.yaml", "disk: 1\nbudget: *all\n", ", line 2: not valid YAML"},
		{"p.yaml", "config:\n\u00a0\u00a0a: 1\n", ", line 2: key \"\\u00a0\\u00a0a\" holds the character U+00A0"},
		{"p.yaml", "config:\n  limits:\n  cpu: 1\n", ", line 2: a value is missing"},
		{"p.yaml", "disk: 1\nbudget: !Ref size\n", ", line 2: YAML reads !Ref as a tag"},
		{"p.yaml", "disk: {{ size }}\n", ", line 1: a key must be text"},
		{"p.yaml", "disk: 1\nfamilies: [m5, null]\n", ", line 2: families takes text"},
		{"p.yaml", "disk: [1, 2]\n", ", line 1: disk takes text"},
		{"p.yaml", "families: {}\n", ", line 1: families takes text"},
		{"p.yaml", "- disk\n", ", line 1: expected a map of parameters"},
		{"p.yaml", "params: {disk: 1}\nbudget: 2\n", ", line 2: budget is outside"},
		{"p.yaml", "config: &a [*a]\n", ", line 1: more than 64 levels of nesting"},
		{"p.yaml", bomb, ", line 1: it holds too many values"},
		{"p.yaml", "disk:\u00a01\nbudget: 2\n", ", line 1: not valid YAML: it holds a no-break space"},
		{"p.yaml", "```yaml\ndisk: 1\n```\n", ", line 1: not valid YAML: found character that cannot start any token; remove the ```"},
		{"p.json", "```\n{}\n```\n", ", line 1: not valid JSON: invalid character '`' at start of value; remove the ```"},
		{"p.yaml", "# nothing\n", ": it holds no values"},
		{"p.json", "{\n\"disk\": 1,\n\"disk\": 2}", `, line 3: duplicate key "disk"`},
		{"p.json", "{\n\"disk\": 1,\n}", ", line 2: not valid JSON: invalid character ',' at start of value; remove the comma"},
		{"p.json", "{\n// size\n\"disk\": 1}", ", line 2: not valid JSON: invalid character '/' at start of value; JSON has no comments"},
		{"p.json", "{\n\"disk\": 010}", ", line 2: not valid JSON"},
		{"p.json", "{\n\"disk\": 1\n\n", ", line 2: not valid JSON: the document ends too early"},
		{"p.json", "{\"disk\": 1}\n{\"disk\": 2}\n", ", line 2: not valid JSON: more text after the end"},
		{"p.json", strings.Repeat("[", 1000), ", line 1: more than 64 levels of nesting"},
		{"p.json", "{}", ": it holds no parameter"},
		{"p.txt", "disk  1\nbudget  caf\xe9\n", ", line 2: this is not UTF-8 text"},
		{"p.txt", "d\x00i\x00s\x00k\x00", ", line 1: this is not UTF-8 text"},
		{"p.txt", "\x1b[1mdisk\x1b[0m  1\n", ", line 1: it holds the control character U+001B"},
		{"p.txt", "disk  1\ndisk  2\n", ", line 2: disk is given twice"},
		{"p.txt", "disk  1\nbudget: 2\n", ", line 2: expected a name and a value"},
		{"p.txt", "ERROR: could not find rack\n", ", line 1: the command that wrote this file failed"},
		{"p.txt", "cidr  10.0.0.0/16\n", ": it holds no parameter"},
		{"p.txt", " \n", ": it is empty"},
		{"p.txt", strings.Repeat("disk  1\n", 200_000), ": it is larger than 1 MiB"},
	} {
		_, err := read(t, c.name, c.text)
		if err == nil || !strings.Contains(err.Error(), c.name+c.want) {
			t.Errorf("%.80q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestAListingReportsAllThatItSkips(t *testing.T) {
	t.Parallel()
	params, err := read(t, "saved.txt", `$ convox rack params -r prod
waring: using http inscure mode
budget               **********
cidr                 10.1.0.0/16
config               {
                       "a": 1
                     }
disk
docker_hub_password  **********
families             
`)
	require.NoError(t, err)
	require.Len(t, params.Values, 2)
	require.JSONEq(t, `{"a": 1}`, params.Values["config"].(string))
	require.Empty(t, params.Values["families"])
	require.Len(t, params.Notes, 6)
	for i, want := range []string{
		`line 1: skipped "$ convox`, `line 2: skipped "waring`, "line 3: skipped budget, whose value is masked",
		"line 10: families has no value", "does not manage: cidr, docker_hub_password", "cannot be unset: disk",
	} {
		require.Contains(t, params.Notes[i], want)
	}
}

func TestTypedLinesAreLeftToTheServerToRefuse(t *testing.T) {
	t.Parallel()
	params, err := read(t, "p.env", "disc=1\ndisk=\n")
	require.NoError(t, err)
	require.Equal(t, client.TypedValues{"disc": "1", "disk": ""}, params.Values)
}

func TestArguments(t *testing.T) {
	t.Parallel()
	params, err := read(t, "p.yaml", "disk: 1\nbudget: 2\n", "disk=3", "families=a=b.json", `config={"path":"x.json"}`, "disk=3")
	require.NoError(t, err)
	require.Equal(t, client.TypedValues{"disk": "3", "budget": "2", "families": "a=b.json", "config": `{"path":"x.json"}`}, params.Values)
	require.Contains(t, params.Notes[0], "line 1: skipped disk, which is given again later")

	_, err = input.ReadParams(catalogue, nil, []string{"disk=1", "disk=2", "p.yaml", "=3", "config=missing.json"})
	for _, want := range []string{"disk is given twice", "put -f before it", `"=3" is not KEY=VALUE`, "cannot read missing.json"} {
		require.ErrorContains(t, err, want)
	}
}

func TestADocumentIsFoundBesideTheFileThatNamesIt(t *testing.T) {
	t.Parallel()
	path := write(t, "p.yaml", "config: pool.yaml\n")
	pool := filepath.Join(filepath.Dir(path), "pool.yaml")
	require.NoError(t, os.WriteFile(pool, []byte("a: 1\n"), 0o600))
	params, err := input.ReadParams(catalogue, []string{path}, nil)
	require.NoError(t, err)
	require.Equal(t, `{"a":1}`, params.Values["config"])

	// None of these may pass for the empty value that unsets.
	for _, text := range []string{"", "null", "# a: 1", `""`} {
		require.NoError(t, os.WriteFile(pool, []byte(text), 0o600))
		_, err = input.ReadParams(catalogue, []string{path}, nil)
		require.ErrorContains(t, err, "pool.yaml")
	}
}
