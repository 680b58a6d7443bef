package service

import (
	"fmt"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Caller is who makes a request. The zero Caller may do nothing.
type Caller struct {
	rack.Principal
	OnBehalfOf string // the user that a delegate token acts for, or who started a job

	secret   *secretHash // what it presented, so that a long response can check it again; nil for Local
	changing bool        // the call makes or plans a change: see cloud.Reader.ForChange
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
	return rack.Errorf(rack.CodeForbidden, "this needs the %s role, and %s has the %s role", role, describe(c.Principal), c.Role)
}

// describe names a principal in a message.
func describe(p rack.Principal) string {
	if p.Kind == rack.PrincipalUser || p.Kind == rack.PrincipalJob {
		return p.Name
	}
	return fmt.Sprintf("token %q", p.Name)
}

func (c Caller) signer() rack.Signer {
	return rack.Signer{ID: c.ID, Name: c.Name, OnBehalfOf: c.OnBehalfOf, Person: c.Person}
}

// requireOnRack refuses a caller who may not act on the rack in that role. Out of scope comes first, and
// reads the same as a rack that does not exist.
func (c Caller) requireOnRack(name string, role rack.Role) error {
	if !c.Racks.Match(name) || !formats.IsText(name) {
		return store.NoRack(name)
	}
	return c.Require(role)
}

// requireFleetAdmin refuses an admin with rack patterns what would reach beyond them. to can follow "cannot".
func (c Caller) requireFleetAdmin(to string) error {
	if err := c.Require(rack.Admin); err != nil || c.Racks.All() {
		return err
	}
	return rack.Errorf(rack.CodeForbidden, "%s reaches only some racks, so it cannot %s: that takes an admin of every rack", describe(c.Principal), to)
}
