package pgtest

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Copy makes a backup of a database from URL, and returns the backup's URL. Nothing may be
// connected to the original. The backup is dropped when the test ends.
func Copy(t testing.TB, original string) string {
	t.Helper()
	admin, err := adminURL()
	require.NoError(t, err)
	u, err := url.Parse(original)
	require.NoError(t, err)
	name := strings.TrimPrefix(u.Path, "/")
	u.Path = name + "_copy"
	require.NoError(t, execute(admin, "CREATE DATABASE "+u.Path+" TEMPLATE "+name))
	t.Cleanup(func() { require.NoError(t, execute(admin, "DROP DATABASE "+u.Path+" WITH (FORCE)")) })
	return u.String()
}
