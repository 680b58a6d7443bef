-- +goose Up

CREATE TABLE racks (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name              text COLLATE "C" NOT NULL CONSTRAINT racks_name UNIQUE,
    cluster_arn       text NOT NULL CONSTRAINT racks_cluster UNIQUE,
    region            text NOT NULL,
    cluster           text NOT NULL,
    role_arn          text NOT NULL,
    external_id       text NOT NULL,
    first_version     text NOT NULL,
    version           text NOT NULL,
    params            jsonb NOT NULL,
    revision          bigint NOT NULL,
    max_node_increase integer NOT NULL,
    retiring          text[] NOT NULL DEFAULT '{}',
    needs_attention   boolean NOT NULL DEFAULT false,
    live_apply        text NOT NULL DEFAULT '',
    queued            integer NOT NULL DEFAULT 0 CHECK (queued >= 0),
    queue_edits       bigint NOT NULL DEFAULT 0,
    last_check        json,
    check_enqueued_at timestamptz NOT NULL DEFAULT now(),
    created_at        timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 70);

-- Applies outlive their rack, so rack_id is no foreign key. Documents are json and not jsonb,
-- which would refuse a NUL quoted from a cloud's error.
CREATE TABLE applies (
    id               text COLLATE "C" PRIMARY KEY,
    -- Drawn under the rack's lock: within a rack, the order of acceptance and of commit.
    position         bigint GENERATED ALWAYS AS IDENTITY,
    rack_id          bigint NOT NULL,
    rack             text NOT NULL,
    request          json NOT NULL,
    status           text NOT NULL CHECK (status IN ('queued', 'running', 'rolling_back', 'succeeded',
                         'rolled_back', 'needs_attention', 'cancelled', 'rejected')),
    changes          json,
    risks            json,
    planned          boolean NOT NULL DEFAULT false,
    steps            json,
    warnings         json,
    leftovers        json,
    failure          json,
    cancel_requested boolean NOT NULL DEFAULT false,
    forward_only     boolean NOT NULL DEFAULT false,
    deadline         timestamptz,
    actor            text NOT NULL,
    on_behalf_of     text NOT NULL,
    reason           text NOT NULL,
    created_at       timestamptz NOT NULL,
    started_at       timestamptz,
    finished_at      timestamptz,
    last_seq         bigint NOT NULL DEFAULT 0,
    job_id           bigint,
    epoch            bigint NOT NULL DEFAULT 0,
    lease_until      timestamptz,
    takeovers        integer NOT NULL DEFAULT 0
) WITH (fillfactor = 70);

CREATE UNIQUE INDEX applies_one_live ON applies (rack_id) WHERE status IN ('running', 'rolling_back');
CREATE INDEX applies_queued ON applies (rack_id, position) WHERE status = 'queued';
CREATE INDEX applies_by_rack ON applies (rack_id, position);

CREATE TABLE events (
    apply_id text COLLATE "C" NOT NULL REFERENCES applies,
    seq      bigint NOT NULL,
    at       timestamptz NOT NULL,
    level    text NOT NULL,
    message  text NOT NULL,
    PRIMARY KEY (apply_id, seq)
);

CREATE TABLE idempotency_keys (
    token_id    text NOT NULL,
    key         text NOT NULL,
    fingerprint bytea NOT NULL,
    apply_id    text COLLATE "C" NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT idempotency_keys_key PRIMARY KEY (token_id, key)
);

CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);

-- hold_lease is the fence. It locks the apply and renews its lease, or aborts the transaction,
-- so a worker can send its writes behind it without waiting for the answer.
-- +goose StatementBegin
CREATE FUNCTION hold_lease(apply text, claimed bigint, term interval) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE applies SET lease_until = clock_timestamp() + term
    WHERE id = apply AND epoch = claimed AND finished_at IS NULL;
    IF NOT FOUND THEN
        RAISE 'the lease on apply % is lost', apply USING ERRCODE = 'RK001';
    END IF;
END
$$;
-- +goose StatementEnd
