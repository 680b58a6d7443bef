-- +goose Up

-- In the order in which replicas take them.
LOCK TABLE racks, applies, events, history, audit IN ACCESS EXCLUSIVE MODE;

ALTER TABLE racks
    ADD COLUMN labels jsonb,
    ADD COLUMN policy jsonb;

ALTER TABLE applies
    ADD COLUMN clearance json,
    ADD COLUMN canceller json;

ALTER TABLE history
    ADD COLUMN clearance json,
    ADD COLUMN restored_revision bigint;

ALTER TABLE audit ADD COLUMN reason text NOT NULL DEFAULT '';

CREATE TABLE freezes (
    name        text COLLATE "C" CONSTRAINT freezes_name PRIMARY KEY,
    selector    text NOT NULL,
    reason      text NOT NULL,
    starts_at   timestamptz,
    ends_at     timestamptz,
    schedule    text NOT NULL,
    duration    interval NOT NULL,
    time_zone   text NOT NULL,
    created_by  text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    request_key bytea
);

-- Proposals outlive their rack, as applies do.
CREATE TABLE proposals (
    id         text COLLATE "C" PRIMARY KEY,
    position   bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    rack_id    bigint NOT NULL,
    rack       text COLLATE "C" NOT NULL,
    request    json NOT NULL,
    reason     text NOT NULL,
    effects    json NOT NULL,
    digest     text NOT NULL,
    status     text NOT NULL CHECK (status IN ('pending', 'approved', 'started', 'rejected', 'withdrawn', 'expired', 'stale')),
    detail     text NOT NULL,
    author     json NOT NULL,
    approver   json,
    not_before timestamptz,
    not_after  timestamptz NOT NULL,
    apply_id   text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL,
    closed_at  timestamptz,
    -- When a worker next looks at it. It is null once the proposal is closed.
    check_at   timestamptz
);

CREATE INDEX proposals_by_rack ON proposals (rack, position);
CREATE INDEX proposals_open ON proposals (rack_id) WHERE closed_at IS NULL;
CREATE INDEX proposals_due ON proposals (check_at) WHERE check_at IS NOT NULL;

CALL guard_table('freezes');
CALL guard_table('proposals');

-- Only a table's owner can disable these triggers, so they bind a role that owns nothing.
-- +goose StatementBegin
CREATE FUNCTION refuse_late_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'row % of % has ended, and cannot change any more', OLD.id, TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
END
$$;
-- +goose StatementEnd

CREATE TRIGGER ended_is_final BEFORE UPDATE ON applies FOR EACH ROW
    WHEN (OLD.status NOT IN ('queued', 'running', 'rolling_back')) EXECUTE FUNCTION refuse_late_change();
CREATE TRIGGER ended_is_final BEFORE UPDATE ON proposals FOR EACH ROW
    WHEN (OLD.status NOT IN ('pending', 'approved')) EXECUTE FUNCTION refuse_late_change();

-- It names the schema, or a session could put a temporary table in the place of applies.
-- +goose StatementBegin
DO $outer$ BEGIN EXECUTE format($create$
CREATE FUNCTION refuse_late_event() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM %I.applies WHERE id = NEW.apply_id AND status NOT IN ('queued', 'running', 'rolling_back')) THEN
        RAISE 'apply %% has ended, and takes no more events', NEW.apply_id USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NEW;
END
$$ $create$, current_schema()); END $outer$;
-- +goose StatementEnd

CREATE TRIGGER ended_is_final BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION refuse_late_event();
