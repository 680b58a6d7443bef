// Package pgtest gives each test a database of its own on a real Postgres.
//
// The server is the one at RACKD_TEST_DATABASE_URL, else a container where a Docker engine answers, else
// a private one from installed binaries. It is shared by the tests of one process and ends with that
// process, so a package needs no TestMain.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/postgres"
)

// Variable names the environment variable that gives the tests their server.
const Variable = "RACKD_TEST_DATABASE_URL"

const timeout = 5 * time.Minute // long enough to pull an image

// URL creates an empty database, which is dropped when the test ends.
func URL(t testing.TB) string {
	t.Helper()
	return create(t, "template0")
}

// Copy makes a backup of a database from URL, and returns the backup's URL. Nothing may be
// connected to the original. The backup is dropped when the test ends.
func Copy(t testing.TB, original string) string {
	t.Helper()
	u, err := url.Parse(original)
	require.NoError(t, err)
	return create(t, strings.TrimPrefix(u.Path, "/"))
}

func create(t testing.TB, template string) string {
	t.Helper()
	admin, err := Server()
	require.NoError(t, err, "finding a Postgres for the tests")
	name := "rackd_test_" + strings.ToLower(rand.Text())
	database, err := databaseOn(admin, name)
	require.NoError(t, err)
	require.NoError(t, copyDatabase(admin, name, template))
	t.Cleanup(func() { require.NoError(t, execute(admin, "DROP DATABASE "+name+" WITH (FORCE)")) })
	return database
}

// copyDatabase copies the template's files, which takes half the time of going through the write-ahead log.
// Postgres 14 always does that, and has no clause for it.
func copyDatabase(admin, name, template string) error {
	return withConnection(admin, func(ctx context.Context, conn *pgx.Conn) error {
		statement := "CREATE DATABASE " + name + " TEMPLATE " + template
		if !strings.HasPrefix(conn.PgConn().ParameterStatus("server_version"), "14.") {
			statement += " STRATEGY file_copy"
		}
		_, err := conn.Exec(ctx, statement)
		return err
	})
}

func databaseOn(server, name string) (string, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme == "" { // the parser's error would print the password
		return "", errors.New(Variable + " must be a postgres:// URL")
	}
	u.Path = name
	return u.String(), nil
}

// Private starts a server for this test alone, for tests that stop or crash it.
func Private(t testing.TB) *postgres.Server {
	t.Helper()
	server, err := startPrivate(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

// Server is the URL of the server for this process's tests. The first call starts one if need be.
var Server = sync.OnceValues(func() (string, error) {
	// Not os.Getenv: go test would record the value, and never reuse a result from another server.
	if given, _ := syscall.Getenv(Variable); given != "" {
		return given, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if dockerAnswers(ctx) {
		return startContainer(ctx)
	}
	var err error
	if shared, err = startPrivate(ctx); err != nil {
		return "", err
	}
	return shared.URL("postgres"), nil
})

// shared keeps the private server's open files from being collected.
var shared *postgres.Server

func startPrivate(ctx context.Context) (*postgres.Server, error) {
	dir, err := os.MkdirTemp("", "rackd-postgres-")
	if err != nil {
		return nil, err
	}
	return postgres.Start(ctx, postgres.Options{Dir: dir, Disposable: true})
}

func execute(databaseURL, statement string) error {
	return withConnection(databaseURL, func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
		return nil
	})
}

func withConnection(databaseURL string, do func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return do(ctx, conn)
}
