-- +goose Up

-- A replica that is older than the schema may read, and may change nothing: it would misread
-- parameters, steps and gates that it does not know.

-- In the order in which replicas take them. Reads are not held up.
LOCK TABLE racks, applies, idempotency_keys, tokens, river_job, river_leader IN EXCLUSIVE MODE;

-- Each rackd session declares the last migration that its binary has, so every later migration
-- turns the earlier releases away without a line of its own. The first release declares nothing,
-- and is recognised by the settings that it gives all its sessions. Any other session, such as
-- psql or pg_restore, is not a replica and is left alone.
-- +goose StatementBegin
CREATE FUNCTION replica_is_outdated() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    declared bigint := nullif(current_setting('rackd.schema_version', true), '');
BEGIN
    IF declared IS NULL THEN
        RETURN current_setting('idle_in_transaction_session_timeout') = '5s' AND current_setting('jit') = 'off';
    END IF;
    RETURN EXISTS (SELECT FROM goose_db_version WHERE version_id > declared);
END
$$;
-- +goose StatementEnd

-- The first release takes an error of class 25 for an outage: it answers 503, and its workers hand
-- their jobs back unharmed.
-- +goose StatementBegin
CREATE FUNCTION refuse_outdated_replica() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'this replica is older than the schema of the database, and may not change %', TG_TABLE_NAME
        USING ERRCODE = '25RK1', HINT = 'Upgrade the replica. In a session that is not rackd, first run: SET jit = on';
END
$$;
-- +goose StatementEnd

-- A later migration calls this for each table that it creates. The check runs once the row is
-- written, so it also stops a statement that waited for the row while a migration committed.
-- +goose StatementBegin
CREATE PROCEDURE guard_table(guarded regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TRIGGER refuse_outdated_replica AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW
        WHEN (replica_is_outdated()) EXECUTE FUNCTION refuse_outdated_replica()', guarded);
END
$$;
-- +goose StatementEnd

-- History and events are written only together with these. The audit log stays open, so that it
-- still records what an older replica refuses.
CALL guard_table('racks');
CALL guard_table('applies');
CALL guard_table('idempotency_keys');
CALL guard_table('tokens');

-- +goose StatementBegin
CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- A request for drift also records its result. An older replica still answers it, and records nothing.
CREATE TRIGGER skip_outdated_replica BEFORE UPDATE OF last_check ON racks FOR EACH ROW
    WHEN (replica_is_outdated()) EXECUTE FUNCTION skip_row();

-- River sets attempted_at only when it fetches a job. So an older worker finds every queue empty,
-- and can still hand back the jobs that it had.
CREATE TRIGGER skip_outdated_replica BEFORE UPDATE OF attempted_at ON river_job FOR EACH ROW
    WHEN (replica_is_outdated()) EXECUTE FUNCTION skip_row();

-- It also loses every election, because River's leader discards stuck jobs of kinds that it does not know.
CREATE TRIGGER skip_outdated_replica BEFORE INSERT OR UPDATE ON river_leader FOR EACH ROW
    WHEN (replica_is_outdated()) EXECUTE FUNCTION skip_row();
