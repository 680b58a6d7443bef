-- +goose Up

-- The schema stays as it is. Applies can now trim, roll and unset, which older replicas would misread,
-- and any migration turns them away.
