package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

const (
	readOnly   = "SELECT"
	appendOnly = "SELECT, INSERT"
	noDeleting = "SELECT, INSERT, UPDATE"
	readWrite  = "SELECT, INSERT, UPDATE, DELETE"
)

// privileges are all that a replica needs on our tables. Triggers keep it from updating what has ended.
var privileges = map[string]string{
	"goose_db_version": readOnly, "river_migration": readOnly,
	"history": appendOnly, "audit": appendOnly, "events": appendOnly, "rollout_plans": appendOnly,
	"applies": noDeleting, "proposals": noDeleting, "rollouts": noDeleting, "tokens": noDeleting,
	"racks": readWrite, "freezes": readWrite, "idempotency_keys": readWrite,
	"old_secrets": readWrite, "sessions": readWrite, "used_proofs": readWrite, "logins": readWrite,
	"feed": "SELECT, INSERT, DELETE", "feed_pruned": "SELECT, UPDATE", "webhooks": readWrite, "deliveries": readWrite,
}

// riverRelations finds River's own tables and sequences, which vary with its version.
const riverRelations = `SELECT relname::text, relkind = 'S' FROM pg_class
	WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'history'::regclass)
		AND relkind IN ('r', 'S') AND relname LIKE 'river\_%' AND relname <> 'river_migration'`

// errNotGranted ends the errors that a role gets when the owner has yet to act.
var errNotGranted = errors.New("run `rackd migrate --grant ROLE` with the DATABASE_URL of the role that owns the tables")

// Grant gives a role what a replica needs and takes away the rest. It refuses a role that could still rewrite the record.
func (s *Store) Grant(ctx context.Context, role string) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		schema, err := checkPowerless(ctx, tx, role)
		if err != nil {
			return err
		}
		grantee := pgx.Identifier{role}.Sanitize()
		var grants pgx.Batch
		grant := func(privileges, kind, name string) {
			object := kind + " " + pgx.Identifier{name}.Sanitize()
			grants.Queue("REVOKE ALL ON " + object + " FROM " + grantee)
			grants.Queue("GRANT " + privileges + " ON " + object + " TO " + grantee)
		}
		grants.Queue("GRANT USAGE ON SCHEMA " + pgx.Identifier{schema}.Sanitize() + " TO " + grantee)
		for _, table := range slices.Sorted(maps.Keys(privileges)) {
			grant(privileges[table], "TABLE", table)
		}
		var (
			name     string
			sequence bool
		)
		rows, _ := tx.Query(ctx, riverRelations) // ForEachRow reports the error
		if _, err := pgx.ForEachRow(rows, []any{&name, &sequence}, func() error {
			if sequence {
				grant("USAGE", "SEQUENCE", name)
			} else {
				grant(readWrite, "TABLE", name)
			}
			return nil
		}); err != nil {
			return err
		}
		if err := tx.SendBatch(ctx, &grants).Close(); err != nil {
			return err
		}
		return checkCannotRewrite(ctx, tx, role)
	})
}

// checkPowerless refuses a role that no privilege could bind. It returns the schema that holds the tables.
func checkPowerless(ctx context.Context, db querier, role string) (schema string, err error) {
	var mayGrant, mighty, owns bool
	err = db.QueryRow(ctx, `SELECT n.nspname::text, pg_has_role(c.relowner, 'USAGE'),
			EXISTS (SELECT FROM pg_roles held WHERE pg_has_role(r.oid, held.oid, 'MEMBER') AND (held.rolsuper OR held.rolcreaterole)),
			pg_has_role(r.oid, c.relowner, 'MEMBER') OR pg_has_role(r.oid, n.nspowner, 'MEMBER') OR pg_has_role(r.oid, d.datdba, 'MEMBER')
		FROM pg_roles r, pg_database d, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE r.rolname = $1 AND d.datname = current_database() AND c.oid = 'history'::regclass`, role).Scan(&schema, &mayGrant, &mighty, &owns)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return "", fmt.Errorf("there is no role %q: create it first, with CREATE ROLE %s LOGIN PASSWORD '...'", role, pgx.Identifier{role}.Sanitize())
	case err != nil:
		return "", err
	case !mayGrant:
		return "", errors.New("DATABASE_URL must name the role that owns the tables")
	case mighty:
		return "", fmt.Errorf("role %q is or can become a superuser or a creator of roles, so it could rewrite history: use a plain role", role)
	case owns:
		return "", fmt.Errorf("role %q owns the database, its schema or its tables, or is a member of their owner, so it could rewrite history: use a role that owns nothing", role)
	}
	return schema, nil
}

// checkCannotRewrite refuses a role that has more than its own grants, through PUBLIC or another role.
func checkCannotRewrite(ctx context.Context, db querier, role string) error {
	var tables []string
	err := db.QueryRow(ctx, `SELECT ARRAY(SELECT DISTINCT name FROM unnest(ARRAY['history', 'audit', 'events', 'applies', 'proposals']) name, pg_roles held
		WHERE pg_has_role($1::name, held.oid, 'MEMBER') AND (has_table_privilege(held.oid, name, 'DELETE, TRUNCATE, TRIGGER')
			OR name NOT IN ('applies', 'proposals') AND has_any_column_privilege(held.oid, name, 'UPDATE')))`, role).Scan(&tables)
	if err == nil && len(tables) > 0 {
		return fmt.Errorf("role %q may still change %v, through PUBLIC or a role that it is a member of: revoke that first", role, tables)
	}
	return err
}

// checkGranted refuses to start under a role that a migration has left without a new table, and
// reports whether the role owns the tables.
func checkGranted(ctx context.Context, db querier) (owner bool, err error) {
	var missing []string
	err = db.QueryRow(ctx, `SELECT pg_has_role(relowner, 'USAGE'), ARRAY(
			SELECT name FROM unnest($1::text[] || ARRAY(SELECT relname FROM (`+riverRelations+` AND relkind = 'r') river)) name
			WHERE NOT has_table_privilege(name, 'SELECT'))
		FROM pg_class WHERE oid = 'history'::regclass`, slices.Sorted(maps.Keys(privileges))).Scan(&owner, &missing)
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("this role may not use the tables %v: %w", missing, errNotGranted)
	}
	return owner, err
}

// OwnsTables reports whether the store's role owns the tables, and so may rebuild their indexes.
func (s *Store) OwnsTables() bool { return s.ownsTables }
