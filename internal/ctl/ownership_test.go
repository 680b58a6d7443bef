package ctl_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestOwnerImportAndExport(t *testing.T) {
	env, r, sh := setUp(t, sandbox.Spec{Convox: "3.25.7", Values: rack.Values{"node_capacity_type": "mixed"}})
	require.Regexp(t, `Owner +convox`, sh.ok("racks", "show"))
	require.NoError(t, r.Edit(r.Groups()[0].Name, rack.GroupUpdate{Max: new(20)}))
	require.Contains(t, sh.ok("drift"), "rackctl import --plan -r my-rack")
	sh.run(2, "import", "--plan")
	require.Regexp(t, `max_on_demand_count +\S+ -> 20\n(.*\n)*Importing values... OK`, sh.ok("import", "--reason", "Convox set it"))
	require.Regexp(t, `^convox rack params set .*max_on_demand_count=20 .*-r my-rack\n$`, sh.ok("export", "--format", "convox"))
	require.Contains(t, sh.fails("export", "--format", "yaml"), "format must be convox")
	require.Equal(t, client.OwnerRackd, asJSON[client.Rack](sh, 0, "racks", "update", "--owner", "rackd").Owner)

	plain := env.AddCluster(sandbox.Spec{Name: "apps", Plain: true})
	require.Contains(t, sh.ok("racks", "add", "apps", "--region", "us-east-2", "--max-node-increase", "9",
		"--subnets", strings.Join(plain.Subnets(), ","), "--node-role-arn", plain.NodeRoleARN()), "rackctl reconcile -r apps")
	require.Regexp(t, `(?s)Max node increase +9\n.*Node role +`+plain.NodeRoleARN(), sh.ok("racks", "show", "apps"))
	require.Contains(t, sh.fails("racks", "update", "apps", "--subnets", ""), "subnets is required")
}

func TestAReadWaitsForABusyServer(t *testing.T) {
	env, _, sh := setUp(t, sandbox.Spec{})
	var requests atomic.Int32
	sh = sh.with(front(t, env, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if requests.Add(1) > 1 {
			pass.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	require.Contains(t, sh.ok("racks"), "my-rack")
	require.EqualValues(t, 2, requests.Load())
}
