package params

import "github.com/rackd/rackd/internal/rack"

// ManagedAfter returns s without the unmanaged parameters that a request takes over: those that it names,
// even at their defaults, and those that it changes. An import leaves only those that it could not read.
func ManagedAfter(s rack.Settings, req rack.Request, changes []rack.Change) rack.Settings {
	if req.Kind.Traits().Imports {
		s.Unmanaged = req.Target.Unmanaged
		return s
	}
	names := Named(req.Params, req.Unset...)
	for _, change := range changes {
		names = append(names, change.Param)
	}
	return s.Managing(names...)
}

// NewestVersion is the newest version that rackd knows, and so has every parameter and the highest limits.
var NewestVersion = rack.Version{Major: 3, Minor: 25, Patch: 7}
