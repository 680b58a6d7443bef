package jobs

import (
	"context"
	"net/http/httptrace"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

// The lease runs out once the request has its connection, and no timer fires: the worst order in
// which a paused process can wake.
func TestNoCallLeavesOnceTheLeaseHasExpired(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(ctx context.Context, conn cloud.Conn, group, node string) error{
		"AWS, with a body": func(ctx context.Context, conn cloud.Conn, group, _ string) error {
			_, err := conn.AWS.UpdateGroup(ctx, group, rack.GroupUpdate{Max: new(7)}, uuid.NewString())
			return err
		},
		"AWS, without one": func(ctx context.Context, conn cloud.Conn, group, _ string) error {
			return conn.AWS.DeleteGroup(ctx, group)
		},
		"Kubernetes": func(ctx context.Context, conn cloud.Conn, _, node string) error {
			return conn.Kube.Cordon(ctx, node, true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := sandboxtest.Start(t, sandbox.Options{})
			cluster := sandboxtest.Cluster(t, box, sandbox.Spec{Name: "my-rack", Zones: 1})
			conn := cloud.NewProvider(box.AWSConfig(), cloud.Options{}).Connect(cluster.Access())
			group, node := cluster.Groups()[0].Name, cluster.Nodes("")[0]
			_, err := conn.Kube.Nodes(t.Context(), "") // opens both connections
			require.NoError(t, err)

			// The call is not under the run's context, so only the closed connection can stop it.
			run, end := context.WithCancelCause(t.Context())
			defer end(nil)
			late := newLeaseKeeper(time.Now(), time.Hour, end)
			paused := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
				late.mu.Lock()
				defer late.mu.Unlock()
				late.until = time.Now()
			}})
			require.Error(t, call(late.guard(paused), conn, group, node))
			require.ErrorIs(t, context.Cause(run), errLeaseExpired)

			timely := newLeaseKeeper(time.Now(), time.Hour, nil)
			require.NoError(t, call(timely.guard(t.Context()), conn, group, node))
			require.Len(t, cluster.Writes(), 1)
		})
	}
}
