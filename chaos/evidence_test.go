package chaos

import (
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// evidence is all that the checker knows of one rack. Its lists are oldest first.
type evidence struct {
	rack     string
	requests []request // the clients' log

	// What rackd says.
	imported, stored client.Values
	history          []client.HistoryRow
	applies          []client.Apply
	events           map[string][]client.Event // by apply
	drift            []client.Difference

	// What the cloud says.
	writes    []sandbox.Write
	groups    []rack.NodeGroup
	templates []string
	nodes     []k8s.Node
	objects   map[rack.Kind][]string
}

// gather is for when the clients are done and the faults are over.
func (f *fleet) gather() []evidence {
	// A replica's pool may still hold connections to a Postgres that has since restarted.
	witness := f.Start(racktest.APIOnly)
	defer witness.Stop()
	var all []evidence
	for _, r := range f.racks {
		r := r.Via(witness.Session)
		e := evidence{
			rack: r.Name(), imported: r.Registered.Params, stored: r.Params(), history: r.History(), applies: r.Applies(),
			events: map[string][]client.Event{}, drift: r.Drift().Differences,
			writes: r.Writes(), groups: r.Groups(), templates: slices.Sorted(maps.Keys(r.Templates())), objects: map[rack.Kind][]string{},
		}
		slices.Reverse(e.history)
		slices.Reverse(e.applies)
		for _, request := range f.clients.log[e.rack] {
			e.requests = append(e.requests, *request)
		}
		for _, apply := range e.applies {
			e.events[apply.ID] = witness.Events(apply)
		}
		var err error
		e.nodes, err = r.Kube.Nodes()
		require.NoError(f.t, err)
		for _, kind := range []rack.Kind{rack.KindNodeClass, rack.KindNodePool, rack.KindNodeOverlay} {
			objects, err := r.Kube.Objects(kind)
			require.NoError(f.t, err)
			for _, object := range objects {
				e.objects[kind] = append(e.objects[kind], object.Name)
			}
		}
		all = append(all, e)
	}
	return all
}

// fate says what became of a write.
func fate(write sandbox.Write) string {
	code, _, _ := strings.Cut(write.Error, ":")
	switch {
	case write.ReplyLost:
		return "reply lost"
	case write.Effective:
		return "carried out"
	case code == "":
		return "replayed"
	}
	return code
}
