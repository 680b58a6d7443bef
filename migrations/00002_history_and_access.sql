-- +goose Up

CREATE TABLE history (
    id           bigint GENERATED ALWAYS AS IDENTITY,
    at           timestamptz NOT NULL,
    rack_id      bigint NOT NULL,
    rack         text COLLATE "C" NOT NULL,
    revision     bigint NOT NULL,
    param        text COLLATE "C" NOT NULL,
    old          text,
    new          text,
    kind         text COLLATE "C" NOT NULL CHECK (kind IN ('import', 'set', 'rollback', 'revert', 'version')),
    apply_id     text COLLATE "C" NOT NULL,
    actor        text COLLATE "C" NOT NULL,
    on_behalf_of text COLLATE "C" NOT NULL,
    reason       text NOT NULL,
    PRIMARY KEY (rack_id, param, revision)
);

-- Every filter has an index in page order. "id > 0" is always true: only unfiltered queries say
-- it, which keeps the planner from walking the whole log for a value that it believes common.
CREATE INDEX history_by_time ON history (at, id) WHERE id > 0;
CREATE INDEX history_by_rack ON history (rack, at, id);
CREATE INDEX history_by_rack_param ON history (rack, param, at, id);
CREATE INDEX history_by_param ON history (param, at, id);
CREATE INDEX history_by_kind ON history (kind, at, id);
CREATE INDEX history_by_actor ON history (actor, at, id);
CREATE INDEX history_by_user ON history (on_behalf_of, at, id) WHERE on_behalf_of <> '';

CREATE TABLE audit (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at           timestamptz NOT NULL,
    action       text COLLATE "C" NOT NULL,
    outcome      text COLLATE "C" NOT NULL CHECK (outcome IN ('accepted', 'refused')),
    code         text NOT NULL,
    rack         text COLLATE "C" NOT NULL,
    target       text NOT NULL,
    actor        text COLLATE "C" NOT NULL,
    on_behalf_of text COLLATE "C" NOT NULL,
    detail       text NOT NULL
);

CREATE INDEX audit_by_time ON audit (at, id) WHERE id > 0;
CREATE INDEX audit_by_rack ON audit (rack, at, id);
CREATE INDEX audit_by_action ON audit (action, at, id);
CREATE INDEX audit_by_outcome ON audit (outcome, at, id);
CREATE INDEX audit_by_actor ON audit (actor, at, id);
CREATE INDEX audit_by_user ON audit (on_behalf_of, at, id) WHERE on_behalf_of <> '';

-- Transactions do not commit in the order of their timestamps, so a reader could page past a row
-- that is about to appear. A writer therefore takes its time from log_time, which holds a shared
-- lock until commit, and a reader starts at log_horizon, which waits for those writers: every row
-- older than the horizon is visible, and no more will come. Writers never wait for each other.
-- +goose StatementBegin
CREATE FUNCTION log_time() RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('rackd'), 2);
    RETURN clock_timestamp();
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION log_horizon() RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('rackd'), 2);
    RETURN clock_timestamp();
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE '% is append-only: % is refused', TG_TABLE_NAME, TG_OP USING ERRCODE = 'insufficient_privilege';
END
$$;
-- +goose StatementEnd

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON history
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();

CREATE TABLE tokens (
    id         text PRIMARY KEY,
    position   bigint GENERATED ALWAYS AS IDENTITY,
    name       text NOT NULL,
    hash       bytea NOT NULL CONSTRAINT tokens_hash UNIQUE,
    role       text NOT NULL CHECK (role IN ('viewer', 'operator', 'admin')),
    racks      text[],
    delegate   boolean NOT NULL,
    expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    created_by text NOT NULL,
    revoked_at timestamptz
);

CREATE UNIQUE INDEX tokens_name ON tokens (name) WHERE revoked_at IS NULL;
