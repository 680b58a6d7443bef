package document

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestRead(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][]Map{
		"a: [on, 010, 1.10, 1e3, 2024-01-01, 'null']\nb: ~": {{"a": []any{"on", "010", "1.10", "1e3", "2024-01-01", "null"}}},
		"\uFEFFa: b\r\n---\r\n---\r\nc: d\r\n":              {{"a": "b"}, {"c": "d"}},
		`{"kind":"List","items":[{"a":"x\/y"},{"b":true}]}`: {{"a": "x/y"}, {"b": "true"}},
		`{"a":"\ud83d\ude00 \\ud83d"}`:                      {{"a": "\U0001F600 \\ud83d"}},
		"a: &x {k: 1, l: 2}\nb: {k: 3, <<: *x}\nc: {<<: [*x], l: null}": {{
			"a": Map{"k": "1", "l": "2"}, "b": Map{"k": "3", "l": "2"}, "c": Map{"k": "1"},
		}},
	} {
		got, err := Read(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got)
	}
}

func TestReadRefuses(t *testing.T) {
	t.Parallel()
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, c := range [][2]string{
		{" \n# nothing", "empty"},
		{"just words", "line 1: expected a YAML or JSON object"},
		{"a: b: c", "line 1"},
		{"a:\n  - b\n  - c\n  d: 1", "line 4"},
		{"a:\n\tb: c", `line 2: found character that cannot start any token; the line reads "\tb: c"`},
		{"a: 1\nb: 2\na: 3", `line 3: duplicate key "a", which is also on line 1; put --- between documents`},
		{"a:\n\u00a0\u00a0b: c", "line 2: key \"\\u00a0\\u00a0b\" holds the character U+00A0"},
		{"{\"a\": {\n\"b\u00a0\": 1}}", "line 2: key \"b\\u00a0\" holds the character U+00A0"},
		{"a: {{ .Values.b }}", "render it first"},
		{"{\n a: 1, // why\n b: 2}", "no // comments"},
		{"{/* why */ a: 1}", "no /* comments"},
		{"a: &a [*a]", "more than 64 levels of nesting"},
		{"a: {<<: b}", "takes a mapping"},
		{bomb, "too many values"},
		{"a: &a " + strings.Repeat("x", 1<<19) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "too many values"},
		{"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "more than 64 levels of nesting"},
		{strings.Repeat("#", 1<<20+1), "1 MiB"},
	} {
		_, err := Read(c[0])
		require.Equal(t, rack.CodeInvalid, rack.CodeOf(err), c[1])
		require.ErrorContains(t, err, c[1])
	}
}
