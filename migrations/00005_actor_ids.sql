-- +goose Up

-- The id of the principal who acted. It is null in earlier rows, whose actor's name may have belonged to
-- several tokens, and in the refusals that older replicas still write to the audit log.
ALTER TABLE applies ADD COLUMN actor_id text COLLATE "C";
ALTER TABLE history ADD COLUMN actor_id text COLLATE "C";
ALTER TABLE audit ADD COLUMN actor_id text COLLATE "C";
