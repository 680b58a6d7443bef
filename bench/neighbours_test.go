package bench

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/sandbox"
)

// raiseGap keeps the timed raises of one account from competing with each other.
const raiseGap = 4330 * time.Millisecond

// crowdedAccount registers racks to raise and their neighbours, all of one account, and starts a replica that has not seen them.
func (s *site) crowdedAccount(neighbours int) (r *replica, raised, others []*sandbox.Cluster) {
	registrar := s.serve("api", "RACKD_AWS_CALLS_PER_SECOND=10000")
	raised = s.addRacks(registrar, "raised", size(7, 2), inAccounts(0, 1))
	others = s.addRacks(registrar, "other", neighbours, inAccounts(0, 1))
	registrar.kill()
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime, Join: 10 * time.Second})
	return s.serve("all"), raised, others
}

// BenchmarkViewers times raises alone, and then while viewers poll other racks without a pause. Each has a token and a rack of its own.
func BenchmarkViewers(b *testing.B) {
	s := newSite(b)
	r, raised, watched := s.crowdedAccount(size(100, 20))
	alone := r.timeRaises(raised, 2, raiseGap)

	polling, stop := context.WithCancel(b.Context())
	defer stop()
	var viewers sync.WaitGroup
	var served, refused atomic.Int64
	for _, cluster := range watched {
		made, err := r.CreateTokenWithResponse(b.Context(), nil, client.CreateTokenRequest{Name: cluster.Name(), Role: client.RoleViewer})
		require.NoError(b, err)
		viewer, err := client.New("http://"+r.address, made.JSON201.Token)
		require.NoError(b, err)
		viewers.Go(func() {
			for polling.Err() == nil {
				switch _, err := viewer.ListNodeGroupsWithResponse(polling, cluster.Name()); {
				case err == nil:
					served.Add(1)
				case polling.Err() == nil:
					assert.ErrorContains(b, err, "cannot be read now")
					refused.Add(1)
				}
			}
		})
	}
	until(b, "the viewers to use up the burst", func() bool { return served.Load() > 3 })
	measured := r.timeRaises(raised, 3, raiseGap)
	stop()
	viewers.Wait()

	noLonger(fmt.Sprintf("A raise while %d viewers poll its account", len(watched)), measured, alone)
	report(figure{"  their reads", fmt.Sprintf("%d served, %d refused", served.Load(), refused.Load()), "", "some served", served.Load() > 10})
}

// BenchmarkChecks times raises alone, and then among 10,000 racks with drift checks. Those are rows
// that share 100 clusters, which is more than the run has time to check.
func BenchmarkChecks(b *testing.B) {
	s := newSite(b)
	const racks = 10_000
	r, raised, others := s.crowdedAccount(size(100, 20))
	alone := r.timeRaises(raised, 2, raiseGap)

	db := s.connect("postgres")
	var began time.Time
	require.NoError(b, db.QueryRow(b.Context(), `SELECT now()`).Scan(&began))
	_, err := db.Exec(b.Context(), `INSERT INTO racks (name, cluster_arn, region, cluster, role_arn, external_id,
			first_version, version, params, revision, max_node_increase)
		SELECT name || '-' || n, cluster_arn || '-' || n, region, cluster, role_arn, external_id,
			first_version, version, params, revision, max_node_increase
		FROM generate_series(2, $1::integer) n, racks WHERE name LIKE 'other-%' ORDER BY n`, racks/len(others))
	require.NoError(b, err)
	checked := func() (n int) {
		require.NoError(b, db.QueryRow(b.Context(), `SELECT count(*) FROM racks
			WHERE (last_check->>'time')::timestamptz > $1 AND last_check->>'error' IS NULL`, began).Scan(&n))
		return n
	}
	until(b, "the checks to begin", func() bool { return checked() > 3 })
	measured := r.timeRaises(raised, 3, raiseGap)
	rate := float64(checked()) / time.Since(began).Seconds()

	report(figure{"A raise among 10,000 racks of its account", spread(measured), spread(alone), "median at most 1.2 x", median(measured) <= median(alone)*12/10})
	report(figure{"  drift checks meanwhile", fmt.Sprintf("%.2f a second", rate), "", "at most 1", rate <= 1})
}
