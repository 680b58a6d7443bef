-- +goose Up

CREATE TABLE rollouts (
    id          text COLLATE "C" PRIMARY KEY,
    state       json NOT NULL,
    -- These repeat parts of state, for queries.
    status      text NOT NULL CHECK (status IN ('pending', 'running', 'paused', 'succeeded', 'cancelled')),
    author_id   text NOT NULL,
    racks       text[] NOT NULL,
    live        text[] NOT NULL, -- the applies that had not ended when state was written
    soak_until  timestamptz,
    -- When a worker next looks at it, if it is running.
    check_at    timestamptz NOT NULL,
    request_key text UNIQUE,
    fingerprint bytea
);

CREATE INDEX rollouts_open ON rollouts (check_at) WHERE status IN ('pending', 'running', 'paused');

-- What was confirmed or approved for each rack.
CREATE TABLE rollout_plans (
    rollout_id text COLLATE "C" NOT NULL REFERENCES rollouts,
    rack       text COLLATE "C" NOT NULL,
    plan       json NOT NULL,
    PRIMARY KEY (rollout_id, rack)
);

CALL guard_table('rollouts');
CALL guard_table('rollout_plans');

CREATE TRIGGER ended_is_final BEFORE UPDATE ON rollouts FOR EACH ROW
    WHEN (OLD.status IN ('succeeded', 'cancelled')) EXECUTE FUNCTION refuse_late_change();
