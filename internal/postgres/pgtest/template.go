package pgtest

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Template returns a function like URL, whose databases are copies of one that fill has prepared.
// That happens once on each server, however many processes share it, so the name must change
// whenever the contents would. fill must close its connections.
func Template(name string, fill func(ctx context.Context, url string) error) func(testing.TB) string {
	prepare := sync.OnceValue(func() error { return prepareTemplate(name, fill) })
	return func(t testing.TB) string {
		t.Helper()
		require.NoError(t, prepare(), "preparing the template database")
		return create(t, name)
	}
}

func prepareTemplate(name string, fill func(ctx context.Context, url string) error) error {
	admin, err := Server()
	if err != nil {
		return err
	}
	return withConnection(admin, func(ctx context.Context, conn *pgx.Conn) error {
		// Closing the connection releases the lock.
		if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(hashtext($1))`, name); err != nil {
			return err
		}
		var exists bool
		if err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)`, name).Scan(&exists); err != nil || exists {
			return err
		}

		// It gets its name only once it is whole, in case this process dies.
		draft := name + "_draft"
		for _, statement := range []string{"DROP DATABASE IF EXISTS " + draft + " WITH (FORCE)", "CREATE DATABASE " + draft + " TEMPLATE template0"} {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return err
			}
		}
		url, err := databaseOn(admin, draft)
		if err != nil {
			return err
		}
		if err := fill(ctx, url); err != nil {
			return err
		}
		_, err = conn.Exec(ctx, "ALTER DATABASE "+draft+" RENAME TO "+name)
		return err
	})
}
