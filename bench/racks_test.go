package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/sandbox"
)

const (
	perZone = "karpenter_system_node_min_count_per_az"
	// connections is how many requests a benchmark has open at once.
	connections = 16
)

// each calls work for 0 to n-1, at most limit at a time, and fails the benchmark on an error.
func each(b *testing.B, n, limit int, work func(ctx context.Context, i int) error) {
	b.Helper()
	bounded, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	group, ctx := errgroup.WithContext(bounded)
	group.SetLimit(limit)
	for i := range n {
		group.Go(func() error { return work(ctx, i) })
	}
	require.NoError(b, group.Wait())
}

// account is the id of the nth AWS account.
func account(n int) string { return fmt.Sprint(200000000000 + n) }

// addRacks builds and registers racks NAME-0 and up, on Karpenter, in three zones unless shape says otherwise.
func (s *site) addRacks(r *replica, name string, n int, shape func(i int, spec *sandbox.Spec)) []*sandbox.Cluster {
	s.b.Helper()
	clusters := make([]*sandbox.Cluster, n)
	each(s.b, n, connections, func(ctx context.Context, i int) (err error) {
		spec := sandbox.Spec{Name: fmt.Sprint(name, "-", i), Karpenter: true}
		if shape != nil {
			shape(i, &spec)
		}
		if clusters[i], err = s.cloud.AddCluster(spec); err != nil {
			return err
		}
		access := clusters[i].Access()
		_, err = r.RegisterRackWithResponse(ctx, nil, client.RegisterRequest{
			Name: spec.Name, Region: access.Region, RoleARN: access.RoleARN, Version: params.PerZoneCountSince.String(),
		})
		return err
	})
	return clusters
}

// inAccounts deals racks out to that many accounts, starting at the first.
func inAccounts(first, accounts int) func(int, *sandbox.Spec) {
	return func(i int, spec *sandbox.Spec) { spec.Account = account(first + i%accounts) }
}

// fillRacks registers one rack and copies its row, to make rack-1 to rack-N, each with its number
// as its id. The copies have no cluster, so only a replica without workers may see them.
func (s *site) fillRacks(r *replica, db *pgx.Conn, n int) {
	s.addRacks(r, fmt.Sprint("first-of-", n), 1, func(_ int, spec *sandbox.Spec) {
		spec.InstanceType, spec.Disk, spec.Build = "m5.large", 50, true
	})
	_, err := db.Exec(s.b.Context(), `UPDATE racks SET name = 'rack-1'`)
	require.NoError(s.b, err)
	_, err = db.Exec(s.b.Context(), `INSERT INTO racks (name, cluster_arn, region, cluster, role_arn, external_id,
			first_version, version, params, revision, max_node_increase, last_check)
		SELECT 'rack-' || n, cluster_arn || n, region, 'rack-' || n, role_arn, external_id,
			first_version, version, params, revision, max_node_increase, last_check
		FROM racks, generate_series(2, $1::integer) n ORDER BY n`, n)
	require.NoError(s.b, err)
}

// raise sets a rack's count of nodes in each zone, and returns the apply's id.
func (r *replica) raise(ctx context.Context, rack string, to int) (string, error) {
	accepted, err := r.SetParamsWithResponse(ctx, rack, nil, client.SetParamsRequest{Params: client.TypedValues{perZone: to}})
	if err != nil {
		return "", err
	}
	return accepted.JSON202.ID, nil
}

// raiseAll raises every rack to two nodes a zone, as fast as the server accepts it.
func (r *replica) raiseAll(clusters []*sandbox.Cluster) (applies []string) {
	applies = make([]string, len(clusters))
	each(r.b, len(clusters), connections, func(ctx context.Context, i int) (err error) {
		applies[i], err = r.raise(ctx, clusters[i].Name(), 2)
		return err
	})
	return applies
}

// succeeded follows an apply to its end, which must be success.
func (r *replica) succeeded(ctx context.Context, id string) error {
	apply, err := r.Follow(ctx, id, client.FollowOptions{})
	if err == nil && apply.Status != client.StatusSucceeded {
		err = fmt.Errorf("the apply on %s ended %s: %+v", apply.Rack, apply.Status, apply.Error)
	}
	return err
}

// timeRaises raises one rack after another, a gap apart, and returns how long each took from the
// request until its client knew.
func (r *replica) timeRaises(clusters []*sandbox.Cluster, to int, gap time.Duration) []time.Duration {
	took := make([]time.Duration, len(clusters))
	each(r.b, len(clusters), len(clusters), func(ctx context.Context, i int) error {
		time.Sleep(time.Duration(i) * gap)
		began := time.Now()
		id, err := r.raise(ctx, clusters[i].Name(), to)
		if err == nil {
			err = r.succeeded(ctx, id)
		}
		took[i] = time.Since(began)
		return err
	})
	return took
}
