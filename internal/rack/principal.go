package rack

import "time"

// PrincipalKind says how a principal was identified.
type PrincipalKind string

// The kinds of principal.
const (
	PrincipalToken     PrincipalKind = "token"     // a token that an admin created
	PrincipalBootstrap PrincipalKind = "bootstrap" // the token from the server's settings
	PrincipalLocal     PrincipalKind = "local"     // a command with direct access to the database
)

// Principal is whoever makes a request, and what they may do.
type Principal struct {
	// ID is unique across all kinds. It never changes and is never reused, unlike Name.
	ID        string
	Kind      PrincipalKind
	Name      string
	Role      Role
	Racks     Patterns
	Delegate  bool      // it may name the user that it acts for
	ExpiresAt time.Time // zero: never
}
