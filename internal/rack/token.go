package rack

import (
	"path"
	"slices"
	"time"
)

// Role is what a token may do. Each role includes those before it.
type Role string

// The roles of a token.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Admin    Role = "admin"
)

// Roles lists the roles from the weakest to the strongest.
var Roles = []Role{Viewer, Operator, Admin}

// Includes reports whether the role may do all that other may.
func (r Role) Includes(other Role) bool {
	return slices.Index(Roles, r) >= max(slices.Index(Roles, other), 0)
}

// Patterns are rack names in which * stands for any run of characters. None means every rack.
type Patterns []string

// All reports whether the patterns match every rack.
func (p Patterns) All() bool { return len(p) == 0 || slices.Contains(p, "*") }

// Match reports whether the patterns match the rack of that name.
func (p Patterns) Match(name string) bool {
	return p.All() || slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // patterns are checked when their token is made
		return matched
	})
}

// Cover reports whether p matches every rack that other matches.
func (p Patterns) Cover(other Patterns) bool {
	if other.All() {
		return p.All()
	}
	// Read as a name, a pattern's own stars can be matched only by stars.
	return !slices.ContainsFunc(other, func(pattern string) bool { return !p.Match(pattern) })
}

// Token is a credential, without its secret.
type Token struct {
	ID        string
	Name      string // unique among the tokens that are not revoked
	Role      Role
	Racks     Patterns
	Delegate  bool      // it may name the user that it acts for
	ExpiresAt time.Time // zero: never
	CreatedAt time.Time
	CreatedBy string
	RevokedAt time.Time // zero unless revoked
}
