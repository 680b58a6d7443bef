package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
)

func TestReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	want, err := page()
	require.NoError(t, err)
	got, err := os.ReadFile("../../../docs/parameters.md")
	require.NoError(t, err)
	require.Equal(t, want, string(got), "run make generate")
	for _, info := range params.Catalogue() {
		require.Contains(t, want, "\n| `"+info.Name+"` |")
	}
}
