package formats

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJSONAndYAMLGiveTheSameTree(t *testing.T) {
	t.Parallel()
	const text = "{\"a\": [1, \"b\", null, {}],\n \"c\":\n  {\"d\": true, \"e\": \"f\"}}"
	want := Value{Kind: Map, Line: 1, Items: []Value{
		{Kind: List, Line: 1, Key: "a", Items: []Value{
			{Kind: Literal, Line: 1, Text: "1"}, {Line: 1, Text: "b"}, {Kind: Null, Line: 1, Text: "null"}, {Kind: Map, Line: 1},
		}},
		{Kind: Map, Line: 2, Key: "c", Items: []Value{{Kind: Literal, Line: 3, Key: "d", Text: "true"}, {Line: 3, Key: "e", Text: "f"}}},
	}}
	fromJSON, err := ParseJSON(text)
	require.Nil(t, err)
	require.Equal(t, want, fromJSON)
	fromYAML, err := ParseYAML(text)
	require.Nil(t, err)
	require.Equal(t, []Value{want}, fromYAML)
}

func TestYAMLErrorsNameWhereTheMistakeIs(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"a: 1\nb 2\n\nc: 3\n":   "line 2, column 1: could not find expected ':'",
		"a: 1\nb: \"x\nc: 3\n":  "line 2, column 4: found unexpected end of stream",
		"a: 1\nb: [x,\n  y\n":   "line 2, column 4: did not find expected ',' or ']'",
		"a:\n  - b\n  c: 1\n":   "line 3, column 3: did not find expected '-' indicator",
		"a: 1\nb: {c: 1, c: 2}": `line 2, column 11: duplicate key "c", which is also on line 2`,
	} {
		_, err := ParseYAML(text)
		require.EqualError(t, err, want)
	}
}

func TestCheckText(t *testing.T) {
	t.Parallel()
	require.Nil(t, CheckText("café \uFFFD"))
	require.EqualError(t, CheckText("a\né\xe9"), "line 2, column 2: is not valid UTF-8")
	require.EqualError(t, CheckText("a\x00"), "line 1, column 2: contains a NUL character")
}

func TestAnyStructIsReadStrictly(t *testing.T) {
	t.Parallel()
	type request struct {
		Count *int `json:"count"`
		Rules []struct {
			Name string `json:"name"`
		} `json:"rules"`
		Raw map[string]json.RawMessage `json:"raw"`
	}
	var got request
	require.NoError(t, UnmarshalJSON([]byte(`{"count":1,"rules":[{"name":"\ud800"},{"name":"b"}],"raw":{"a":{"k":1.0,"k":2},"b":null}}`), &got))
	require.Equal(t, "\uFFFD", got.Rules[0].Name)
	require.Equal(t, map[string]json.RawMessage{"a": []byte(`{"k":1.0,"k":2}`), "b": []byte("null")}, got.Raw)

	for text, want := range map[string]string{
		`{"Count":1}`:                         `unknown field "Count" (this body takes count, rules, raw, each once)`,
		`{"rules":[{"nam":"a"}]}`:             `unknown field "rules.0.nam"`,
		`{"count":null,"count":1}`:            `duplicate field "count"`,
		`{"count":1,"c\u006funt":null}`:       `duplicate field "count"`,
		`{"rules":[{"name":"a","name":"a"}]}`: `duplicate field "rules.0.name"`,
		`{"raw":{"a":1,"a":1}}`:               `duplicate field "raw.a"`,
		`{"count":1.5}`:                       `field "count" has the wrong type: expected a whole number, found a JSON number`,
		`{"rules":"secret"}`:                  `field "rules" has the wrong type: expected an array, found a JSON string`,
	} {
		require.ErrorContains(t, UnmarshalJSON([]byte(text), new(request)), want)
	}
}
