package racktest

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

// Version is the version at which AddRack registers a cluster that Convox does not run on.
const Version = "3.25.7"

// Rack is a registered rack: rackd's side through its own methods, and the cloud's through Cluster's.
type Rack struct {
	*sandbox.Cluster
	// Registered is the answer to its registration.
	Registered client.Rack

	session *Session
}

// AddRack builds a cluster and registers it with the given "name=value" parameters. The zero Spec
// is "my-rack" in three zones, with Karpenter off.
func (e *Env) AddRack(spec sandbox.Spec, params ...string) *Rack {
	e.t.Helper()
	return e.AddRackAt(cmp.Or(spec.Convox, Version), spec, params...)
}

// AddRackAt is AddRack at another version.
func (e *Env) AddRackAt(version string, spec sandbox.Spec, params ...string) *Rack {
	e.t.Helper()
	require.NoError(e.t, spec.Version.UnmarshalText([]byte(version)))
	return e.Register(version, e.AddCluster(spec), params...)
}

// Register registers a cluster that the sandbox already has, under its own name.
func (e *Env) Register(version string, cluster *sandbox.Cluster, params ...string) *Rack {
	e.t.Helper()
	access := cluster.Access()
	registered, err := e.Client.RegisterRackWithResponse(e.t.Context(), nil, client.RegisterRequest{
		Name: cluster.Name(), Region: access.Region, Version: version,
		RoleARN: access.RoleARN, ExternalID: access.ExternalID, Params: Values(params...),
	})
	require.NoError(e.t, err)
	return &Rack{Cluster: cluster, Registered: *registered.JSON201, session: e.Session}
}

// RackOf is for a cluster that was registered, under its own name, some other way.
func (e *Env) RackOf(cluster *sandbox.Cluster) *Rack {
	e.t.Helper()
	r := &Rack{Cluster: cluster, session: e.Session}
	r.Registered = r.Info()
	return r
}

// AddCluster builds a cluster without registering it.
func (e *Env) AddCluster(spec sandbox.Spec) *sandbox.Cluster {
	e.t.Helper()
	spec.Name = cmp.Or(spec.Name, "my-rack")
	cluster, err := e.Cloud.AddCluster(spec)
	require.NoError(e.t, err)
	return cluster
}

// Values turns "name=value" pairs into a request's parameters.
func Values(params ...string) client.TypedValues {
	values := client.TypedValues{}
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		values[name] = value
	}
	return values
}

// Via is the rack as another token, or another replica, reaches it.
func (r *Rack) Via(session *Session) *Rack {
	return &Rack{Cluster: r.Cluster, Registered: r.Registered, session: session}
}

// Path is the rack's route, followed by rest, such as "/params".
func (r *Rack) Path(rest string) string { return "/v1/racks/" + r.Name() + rest }

// Set changes "name=value" parameters, and returns the apply as it was accepted.
func (r *Rack) Set(params ...string) client.Apply {
	r.session.t.Helper()
	return r.Submit(client.SetParamsRequest{Params: Values(params...)})
}

// SetConfirmed is Set with confirm.
func (r *Rack) SetConfirmed(params ...string) client.Apply {
	r.session.t.Helper()
	return r.Submit(client.SetParamsRequest{Params: Values(params...), Confirm: true})
}

// Submit is Set with the whole request spelled out.
func (r *Rack) Submit(request client.SetParamsRequest) client.Apply {
	t := r.session.t
	t.Helper()
	accepted, err := r.session.Client.SetParamsWithResponse(t.Context(), r.Name(), nil, request)
	require.NoError(t, err)
	return *accepted.JSON202
}

// Change is SetConfirmed, and then waits for the apply to succeed.
func (r *Rack) Change(params ...string) client.Apply {
	r.session.t.Helper()
	return r.session.Expect(r.SetConfirmed(params...), client.StatusSucceeded)
}

// Refused requires that Set is refused with that code.
func (r *Rack) Refused(code client.Code, params ...string) *client.Error {
	t := r.session.t
	t.Helper()
	_, err := r.session.Client.SetParamsWithResponse(t.Context(), r.Name(), nil, client.SetParamsRequest{Params: Values(params...)})
	return Refusal(t, err, code)
}

// Plan previews Set.
func (r *Rack) Plan(params ...string) client.Plan {
	t := r.session.t
	t.Helper()
	planned, err := r.session.Client.PlanChangeWithResponse(t.Context(), r.Name(), client.PlanRequest{Params: Values(params...)})
	require.NoError(t, err)
	return *planned.JSON200
}

// Reconcile starts a confirmed reconcile.
func (r *Rack) Reconcile() client.Apply {
	t := r.session.t
	t.Helper()
	accepted, err := r.session.Client.ReconcileRackWithResponse(t.Context(), r.Name(), nil, client.ReconcileRequest{Confirm: true})
	require.NoError(t, err)
	return *accepted.JSON202
}

// TakeOver makes rackd the owner of the rack's cluster.
func (r *Rack) TakeOver() {
	r.session.t.Helper()
	Decode[client.Rack](r.session.Do(http.MethodPatch, r.Path(""), `{"owner":"rackd"}`), http.StatusOK)
}

// Info is the rack as rackd shows it now.
func (r *Rack) Info() client.Rack { return view[client.Rack](r.session, r.Path("")) }

// Params are the stored values.
func (r *Rack) Params() client.Values {
	return view[client.RackParams](r.session, r.Path("/params")).Params
}

// Applies are the rack's applies, newest first.
func (r *Rack) Applies() []client.Apply {
	return view[client.ApplyList](r.session, r.Path("/applies?limit=1000")).Items
}

// History is the rack's history, newest first.
func (r *Rack) History() []client.HistoryRow {
	return view[client.HistoryList](r.session, "/v1/history?limit=1000&rack="+r.Name()).Items
}

// NodeGroups are the groups as rackd shows them. Groups are the same as the cloud has them.
func (r *Rack) NodeGroups() []client.NodeGroup {
	return view[client.NodeGroupList](r.session, r.Path("/node-groups")).Items
}

// Drift is how the cluster differs from the stored values.
func (r *Rack) Drift() client.Drift { return view[client.Drift](r.session, r.Path("/drift")) }

// Sizes are those of the cloud's groups, in the order of their names.
func (r *Rack) Sizes() []rack.Sizes {
	var sizes []rack.Sizes
	for _, group := range r.Groups() {
		sizes = append(sizes, group.Sizes)
	}
	return sizes
}
