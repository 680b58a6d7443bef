package postgres

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func query(t *testing.T, databaseURL, sql string) (string, error) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), databaseURL)
	if err != nil {
		return "", err
	}
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func TestServer(t *testing.T) {
	t.Parallel()
	// A parent that only we may enter, with spaces, and too long for a socket path.
	parent := filepath.Join(t.TempDir(), strings.Repeat("long name ", 12)+"end")
	require.NoError(t, os.Mkdir(parent, 0o700))
	opts := Options{Dir: filepath.Join(parent, "postgres")}
	s, err := Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })

	requireValue := func(databaseURL, sql, want string) {
		t.Helper()
		got, err := query(t, databaseURL, sql)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	address := s.URL("postgres")
	requireValue(address, "CREATE TABLE racks AS SELECT 'kept' AS name; SHOW listen_addresses", "127.0.0.1")
	requireValue(address, "SHOW unix_socket_directories", "")

	u, err := url.Parse(address)
	require.NoError(t, err)
	u.User = url.UserPassword(superuser, "wrong")
	_, err = query(t, u.String(), "SELECT 1")
	require.ErrorContains(t, err, "password authentication failed")

	_, err = Start(t.Context(), opts)
	require.ErrorIs(t, err, ErrInUse)

	for _, stop := range []func(){s.Stop, s.Crash} {
		stop()
		_, err = query(t, address, "SELECT 1")
		require.Error(t, err)
		require.NoError(t, s.Resume(t.Context()))
		requireValue(address, "SELECT name FROM racks", "kept")
	}

	require.NoError(t, s.Close())
	s, err = Start(t.Context(), opts)
	require.NoError(t, err)
	requireValue(s.URL("postgres"), "SELECT name FROM racks", "kept")
}

func TestDataOfAVersionThatIsNotInstalled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	marker := filepath.Join(dir, "data", "PG_VERSION")
	require.NoError(t, os.Mkdir(filepath.Dir(marker), 0o700))
	require.NoError(t, os.WriteFile(marker, []byte("99\n"), 0o600))

	_, err := Start(t.Context(), Options{Dir: dir})
	require.ErrorIs(t, err, ErrNotInstalled)
	require.ErrorContains(t, err, "version 99")
	require.FileExists(t, marker)
}

func TestMissingPostgresNamesTheCommandToRun(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	places := usualPlaces
	usualPlaces = nil
	t.Cleanup(func() { usualPlaces = places })

	_, err := Start(t.Context(), Options{Dir: dir})
	require.ErrorIs(t, err, ErrNotInstalled)
	require.ErrorContains(t, err, "install postgresql")
}
