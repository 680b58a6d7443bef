package jsondiff

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBetween(t *testing.T) {
	for _, c := range []struct {
		before, after *string
		want          []Change
	}{
		{new(`{"a":1,"b":{"c":2,"d":3}}`), new(`{"b":{"d":3,"c":2},"a":1}`), nil},
		{new(`{"a":{"x/y":1,"n":null}}`), new(`{"a":{"x/y":"<2>"}}`), []Change{{"a.n", "null", ""}, {`a["x/y"]`, "1", `"<2>"`}}},
		{nil, new(`{"a":{"b":["x"],"c":{}}}`), []Change{{"a.b", "", `["x"]`}, {"a.c", "", "{}"}}},
		{new(`[{"name":"b"},{"name":"c"}]`), new(`[{"name":"a"},{"name":"b"},{"name":"c"}]`), []Change{{"[0].name", "", `"a"`}}},
		{new(`[{"name":"a"},{"name":"b"}]`), new(`[{"name":"a"}]`), []Change{{"[1].name", `"b"`, ""}}},
		{new(`{"a":[1,2]}`), new(`{"a":[2,1]}`), []Change{{"a", "[1,2]", "[2,1]"}}},
		{new(`{"a":9007199254740993}`), new(`{"a":9007199254740992}`), []Change{{"a", "9007199254740993", "9007199254740992"}}},
		{new(`{"a":{"b":1}}`), new(`{"a":[{"b":1}]}`), []Change{{"a", `{"b":1}`, `[{"b":1}]`}}},
	} {
		changes, documents := Between(c.before, c.after)
		require.True(t, documents)
		require.Equal(t, c.want, changes)
	}
}

func TestOnlyDocumentsAreTheSameInAnotherSpelling(t *testing.T) {
	require.True(t, Same(`{"a":1,"b":2}`, `{"b":2,"a":1}`))
	require.False(t, Same("1", "1 "))
	require.False(t, Same("[1]a", "[1]b"))
}
