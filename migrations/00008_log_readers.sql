-- +goose Up

-- The transactions that have taken a time from log_time and have not ended. A reader of the logs notes
-- the time, and waits until those that it finds here have gone. It does not ask for their lock, since
-- every later writer would then queue behind it.
-- +goose StatementBegin
CREATE FUNCTION log_writers() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT virtualtransaction FROM pg_locks
        WHERE locktype = 'advisory' AND granted AND classid = hashtext('rackd')::oid AND objid = 2 AND objsubid = 2
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
END
$$;
-- +goose StatementEnd

-- Only older replicas call this, and they must not hold writers up either.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION log_horizon() RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    horizon timestamptz := clock_timestamp();
    writers text[] := ARRAY(SELECT log_writers());
BEGIN
    WHILE writers && ARRAY(SELECT log_writers()) LOOP
        PERFORM pg_sleep(0.005);
    END LOOP;
    RETURN horizon;
END
$$;
-- +goose StatementEnd
