-- +goose Up

-- What the feed last said of each rack. drifted outlasts a check that cannot read the cluster.
ALTER TABLE racks
    ADD COLUMN drifted boolean NOT NULL DEFAULT false,
    ADD COLUMN unreachable boolean NOT NULL DEFAULT false;

-- The fleet's events. A writer draws seq only once it holds the log lock (see log_time), so a reader
-- who waits for the holders of that lock misses no lower number.
CREATE TABLE feed (
    seq    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id     uuid NOT NULL DEFAULT gen_random_uuid(),
    at     timestamptz NOT NULL,
    type   text NOT NULL,
    rack   text NOT NULL,
    racks  text[] NOT NULL, -- all that it concerns, which a reader must reach
    labels json,            -- the sets of labels that those racks had
    data   json NOT NULL
);

-- Its one row has the last number that has been pruned.
CREATE TABLE feed_pruned (seq bigint NOT NULL);
INSERT INTO feed_pruned VALUES (0);

CREATE TABLE webhooks (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text COLLATE "C" NOT NULL UNIQUE,
    url         text NOT NULL,
    secret      text NOT NULL,
    format      text NOT NULL,
    types       text[] NOT NULL,
    selector    text NOT NULL,
    console_url text NOT NULL,
    disabled    boolean NOT NULL DEFAULT false,
    created_by  text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    request_key bytea,
    after_seq   bigint NOT NULL,                     -- it has its deliveries for the events up to this one
    busy_until  timestamptz NOT NULL DEFAULT now()   -- a worker is sending, or the receiver has asked for a pause
);

CREATE TABLE deliveries (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    webhook_id   bigint NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    event        json NOT NULL,
    test         boolean NOT NULL DEFAULT false,
    status       text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'delivered', 'failed')),
    attempts     integer NOT NULL DEFAULT 0,
    response     integer NOT NULL DEFAULT 0,
    error        text NOT NULL DEFAULT '',
    created_at   timestamptz NOT NULL DEFAULT now(),
    attempted_at timestamptz,
    next_at      timestamptz DEFAULT now()
);

CREATE INDEX deliveries_by_webhook ON deliveries (webhook_id, id);
CREATE INDEX deliveries_due ON deliveries (webhook_id, test DESC, next_at, id) WHERE next_at IS NOT NULL;

CALL guard_table('feed');
CALL guard_table('feed_pruned');
CALL guard_table('webhooks');
CALL guard_table('deliveries');
