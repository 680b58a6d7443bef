-- +goose Up

ALTER TABLE tokens
    DROP CONSTRAINT tokens_role_check,
    ADD CHECK (role IN ('viewer', 'auditor', 'operator', 'admin')),
    ADD COLUMN person text NOT NULL DEFAULT '',
    ADD COLUMN last_used_at timestamptz;

-- A token counts as whoever made it, and one that bootstrap or local made is a person of its own. Only the
-- maker's name was stored. A name belongs to one token at a time, so the maker is the last one to have it before.
WITH RECURSIVE made AS (
    SELECT id, (SELECT maker.id FROM tokens maker WHERE maker.name = t.created_by AND maker.position < t.position
                AND maker.id <> 'bootstrap' ORDER BY maker.position DESC LIMIT 1) AS maker_id
    FROM tokens t WHERE id <> 'bootstrap'
), people AS (
    SELECT id, id AS person FROM made WHERE maker_id IS NULL
    UNION ALL
    SELECT made.id, people.person FROM made JOIN people ON made.maker_id = people.id
)
UPDATE tokens SET person = people.person FROM people WHERE tokens.id = people.id;

-- The secrets that a rotation has replaced. Each still counts as the person who held it.
CREATE TABLE old_secrets (
    hash        bytea PRIMARY KEY,
    token_id    text NOT NULL REFERENCES tokens,
    person      text NOT NULL,
    valid_until timestamptz NOT NULL
);

CREATE INDEX old_secrets_by_token ON old_secrets (token_id);

-- A session stands for a token's secret, or for someone whom an identity provider has vouched for.
CREATE TABLE sessions (
    hash         bytea PRIMARY KEY,
    principal_id text NOT NULL,
    name         text NOT NULL,
    token_hash   bytea,
    identity     json,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at   timestamptz NOT NULL,
    CHECK ((token_hash IS NULL) <> (identity IS NULL))
);

CREATE INDEX sessions_by_principal ON sessions (principal_id, created_at);

-- The proofs of identity that have been exchanged for a session, and must not be again.
CREATE TABLE used_proofs (
    hash       bytea CONSTRAINT used_proofs_hash PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

-- A login becomes a session with the same hash once someone confirms its code.
CREATE TABLE logins (
    code       text PRIMARY KEY,
    hash       bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

CALL guard_table('old_secrets');
CALL guard_table('sessions');
CALL guard_table('used_proofs');
CALL guard_table('logins');
