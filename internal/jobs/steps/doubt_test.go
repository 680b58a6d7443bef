package steps

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

// A worker's last write may still be on its way when its successor begins the undo.
func TestAnUndoOutwaitsAnUnansweredWriteToKubernetes(t *testing.T) {
	t.Parallel()
	box := sandboxtest.Start(t, sandbox.Options{})
	cluster := sandboxtest.Cluster(t, box, sandbox.Spec{Name: "my-rack", Zones: 1})
	conn := cloud.NewProvider(box.AWSConfig(), cloud.Options{}).Connect(cluster.Access())
	node := cluster.Nodes("")[0]
	step := WithSpec(rack.Step{Status: rack.StepRunning, Journal: rack.Journal{Intended: true}}, DrainNodes{Drain{Groups: []string{cluster.Groups()[0].Name}}})
	turn := &Turn{Env: &Env{Conn: conn, Now: time.Now(), Poll: time.Second}, Step: &step, Record: func(context.Context) error { return nil }}

	BeginUndo(&step)
	over, err := Undo(t.Context(), turn)
	require.NoError(t, err)
	require.False(t, over)

	require.NoError(t, conn.Kube.MarkNode(t.Context(), node, k8s.NodeMarks{Tainted: true, WaveStarted: turn.Now}))
	turn.Share(t.Context(), []rack.Step{step})
	turn.Now = turn.Now.Add(doubtPolls * turn.Poll)
	over, err = Undo(t.Context(), turn)
	require.NoError(t, err)
	require.True(t, over)
	nodes, err := cluster.Kube.Nodes()
	require.NoError(t, err)
	require.True(t, nodes[0].Usable())
}
