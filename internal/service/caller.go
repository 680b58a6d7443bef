package service

import (
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Caller is who makes a request. The zero Caller may do nothing.
type Caller struct {
	rack.Principal
	OnBehalfOf string // the user that a delegate token acts for

	credential credential // nil for Local
	changing   bool       // the call makes or plans a change: see cloud.Reader.ForChange
}

// Local is an admin for commands that reach the database directly, such as `rackd token`.
func Local() Caller {
	return Caller{Principal: rack.Principal{ID: localName, Kind: rack.PrincipalLocal, Name: localName, Role: rack.Admin}}
}

// Can reports whether the caller's role includes the given one.
func (c Caller) Can(role rack.Role) bool { return c.Role.Includes(role) }

// Require refuses a caller whose role does not include the given one.
func (c Caller) Require(role rack.Role) error {
	switch {
	case c.Can(role):
		return nil
	case c.Role == "":
		return rack.Errorf(rack.CodeUnauthorized, "a token is required")
	}
	return rack.Errorf(rack.CodeForbidden, "this needs the %s role, and token %q has the %s role", role, c.Name, c.Role)
}

// requireOnRack refuses a caller who may not act on the rack in that role. Out of scope comes first, and
// reads the same as a rack that does not exist.
func (c Caller) requireOnRack(name string, role rack.Role) error {
	if !c.Racks.Match(name) || !formats.IsText(name) {
		return store.NoRack(name)
	}
	return c.Require(role)
}
