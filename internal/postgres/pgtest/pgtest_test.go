package pgtest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachDatabaseIsEmptyAndDroppedAfterwards(t *testing.T) {
	var first string
	t.Run("two databases", func(t *testing.T) {
		first = URL(t)
		require.NoError(t, execute(first, "CREATE TABLE racks (name text)"))
		require.NoError(t, execute(URL(t), "CREATE TABLE racks (name text)"))
	})
	require.ErrorContains(t, execute(first, "SELECT 1"), "does not exist")
}
