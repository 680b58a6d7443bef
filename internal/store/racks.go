package store

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

const rackColumns = `id, name, region, cluster, role_arn, external_id, version, params, revision, max_node_increase,
	cluster_arn, owner, nullif(unmanaged, '{}'), nullif(subnets, '{}'), node_role_arn, labels, policy,
	retiring, system_zones, needs_attention, live_apply, queued, queue_edits, last_check, check_outdated, last_apply, attention_apply, created_at`

// scanRack reads rackColumns, and then any further columns into more.
func scanRack(row pgx.Row, more ...any) (rack.Rack, error) {
	var (
		r              rack.Rack
		version        string
		needsAttention bool
	)
	err := row.Scan(append([]any{
		&r.ID, &r.Name, &r.Region, &r.Cluster, &r.RoleARN, &r.ExternalID, &version, &r.Values, &r.Revision, &r.MaxNodeIncrease,
		&r.ClusterARN, &r.Owner, &r.Unmanaged, &r.Subnets, &r.NodeRoleARN, &r.Labels, orZero(&r.Policy),
		&r.Retiring, &r.SystemZones, &needsAttention, &r.LiveApply, &r.Queued, &r.QueueEdits, &r.LastCheck,
		&r.CheckOutdated, &r.LastApply, &r.AttentionApply, &r.CreatedAt,
	}, more...)...)
	if err != nil {
		return rack.Rack{}, err
	}
	switch {
	case r.LiveApply != "":
		r.Status = rack.RackUpdating
	case needsAttention:
		r.Status = rack.RackNeedsAttention
	default:
		r.Status = rack.RackRunning
	}
	r.Version, err = rack.ParseVersion(version)
	return r, err
}

// Rack reads the rack of that name.
func (s *Store) Rack(ctx context.Context, name string) (rack.Rack, error) {
	r, err := scanRack(s.pool.QueryRow(ctx, `SELECT `+rackColumns+` FROM racks WHERE name = $1`, name))
	if errors.Is(err, pgx.ErrNoRows) {
		return r, NoRack(name)
	}
	return r, failed(ctx, "read a rack", err)
}

// RackByID reads a rack, if it still exists.
func (s *Store) RackByID(ctx context.Context, id int64) (r rack.Rack, found bool, err error) {
	return s.findRack(ctx, `SELECT `+rackColumns+` FROM racks WHERE id = $1`, id)
}

// RackOfCluster reads the rack that a cluster belongs to, if there is one.
func (s *Store) RackOfCluster(ctx context.Context, arn string) (r rack.Rack, found bool, err error) {
	return s.findRack(ctx, `SELECT `+rackColumns+` FROM racks WHERE cluster_arn = $1`, arn)
}

func (s *Store) findRack(ctx context.Context, sql string, key any) (rack.Rack, bool, error) {
	r, err := scanRack(s.pool.QueryRow(ctx, sql, key))
	if errors.Is(err, pgx.ErrNoRows) {
		return r, false, nil
	}
	return r, err == nil, failed(ctx, "read a rack", err)
}

// likePatterns needs no escaping, because patterns hold only what rack names do, and stars.
func likePatterns(scope rack.Patterns) []string {
	if scope.All() {
		return []string{"%"}
	}
	like := make([]string, len(scope))
	for i, pattern := range scope {
		like[i] = strings.ReplaceAll(pattern, "*", "%")
	}
	return like
}

// NameTaken is the refusal for a second rack of one name.
func NameTaken(name string) error {
	return rack.Errorf(rack.CodeConflict, "a rack named %q is already registered", name)
}

// ClusterTaken is the refusal for a second rack on one cluster.
func ClusterTaken(cluster string) error {
	return rack.Errorf(rack.CodeConflict, "cluster %q already belongs to another rack", cluster)
}

// CreateRack stores a new rack with its import rows and its audit entry, whose actor they share.
func (s *Store) CreateRack(ctx context.Context, r rack.Rack, entry rack.AuditEntry) (rack.Rack, error) {
	var created rack.Rack
	err := s.transact(ctx, func(reads *pgx.Batch) {
		reads.Queue(`INSERT INTO racks (name, cluster_arn, region, cluster, role_arn, external_id, first_version, version,
				params, revision, max_node_increase, last_check, system_zones, owner, subnets, node_role_arn, unmanaged, labels, policy)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $7, coalesce($8::jsonb, '{}'), $9, $10, $11, $12, $13, coalesce($14::text[], '{}'), $15,
				coalesce($16::text[], '{}'), $17, $18)
			RETURNING `+rackColumns,
			r.Name, r.ClusterARN, r.Region, r.Cluster, r.RoleARN, r.ExternalID, r.Version.String(),
			r.Values, rack.FirstRevision, r.MaxNodeIncrease, r.LastCheck, r.SystemZones, r.Owner, r.Subnets, r.NodeRoleARN, r.Unmanaged,
			r.Labels, r.Policy,
		).QueryRow(func(row pgx.Row) (err error) {
			created, err = scanRack(row)
			return err
		})
	}, func(tx *transaction) error {
		imported := rack.Settings{Version: r.Version}.Diff(r.Settings)
		queueHistory(&tx.logs, created, imported, rack.HistoryImport, rack.Apply{ActorID: entry.ActorID, Actor: entry.Actor, OnBehalfOf: entry.OnBehalfOf})
		queueAudit(&tx.logs, entry)
		return nil
	})
	switch {
	case violates(err, "racks_name"):
		err = NameTaken(r.Name)
	case violates(err, "racks_cluster"):
		err = ClusterTaken(r.Cluster)
	}
	return created, failed(ctx, "register a rack", err)
}

// RecordCheck stores the result of a drift check and, unless nil, the system zones that it found. It
// does nothing if an apply or new subnets have overtaken r, the rack as it was when the check began.
func (s *Store) RecordCheck(ctx context.Context, r rack.Rack, check rack.DriftCheck, zones []rack.SystemZone) error {
	// Viewers cause these, so they wait in a line of their own and cannot crowd out a change or a cancel.
	err := s.inTurn(ctx, "the last check of "+rackSubject(r.Name), func() error {
		var current, wasUnreachable, hadDrift bool
		return s.transact(ctx, func(reads *pgx.Batch) {
			reads.Queue(`UPDATE racks SET last_check = $3, check_outdated = false, system_zones = coalesce($4, system_zones),
					unreachable = NOT $6, drifted = CASE WHEN $6 THEN $7 ELSE was.drifted END
				FROM (SELECT drifted, unreachable FROM racks WHERE id = $1 FOR NO KEY UPDATE) was
				WHERE id = $1 AND queue_edits = $2 AND live_apply = '' AND subnets = coalesce($5::text[], '{}')
				RETURNING true, was.unreachable, was.drifted`, r.ID, r.QueueEdits, check, zones, r.Subnets, check.Error == "", check.Differences > 0,
			).Query(func(rows pgx.Rows) error {
				_, err := pgx.ForEachRow(rows, []any{&current, &wasUnreachable, &hadDrift}, func() error { return nil })
				return err
			})
		}, func(tx *transaction) error {
			if current {
				tx.announceCheck(r, check, wasUnreachable, hadDrift)
			}
			return nil
		})
	})
	return failed(ctx, "record a drift check", err)
}
