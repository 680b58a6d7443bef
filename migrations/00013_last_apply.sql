-- +goose Up

-- What the list of racks shows of the applies that have ended.
ALTER TABLE racks
    ADD COLUMN last_apply json,
    ADD COLUMN attention_apply text NOT NULL DEFAULT '',
    ADD COLUMN check_outdated boolean NOT NULL DEFAULT false;

UPDATE racks SET
    last_apply = (
        SELECT json_build_object('id', id, 'status', status, 'finished_at', finished_at) FROM applies
        WHERE rack_id = racks.id AND status IN ('succeeded', 'rolled_back', 'needs_attention') ORDER BY position DESC LIMIT 1),
    attention_apply = coalesce((
        SELECT id FROM applies
        WHERE racks.needs_attention AND rack_id = racks.id AND status = 'needs_attention' ORDER BY position DESC LIMIT 1), '');

-- A filter by actor ignores letter case.
DROP INDEX history_by_actor, history_by_user, audit_by_actor, audit_by_user;
CREATE INDEX history_by_actor ON history (lower(actor), at, id);
CREATE INDEX history_by_user ON history (lower(on_behalf_of), at, id) WHERE on_behalf_of <> '';
CREATE INDEX audit_by_actor ON audit (lower(actor), at, id);
CREATE INDEX audit_by_user ON audit (lower(on_behalf_of), at, id) WHERE on_behalf_of <> '';
-- Until then, the planner has no statistics on these expressions.
ANALYZE history, audit;
