-- +goose Up

-- Null until the rack's cluster has been read: a migration cannot read it.
ALTER TABLE racks ADD COLUMN system_zones json;
