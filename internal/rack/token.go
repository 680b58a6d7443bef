package rack

import (
	"path"
	"regexp"
	"slices"
	"time"
)

// Role is what a principal may do.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Auditor  Role = "auditor" // reads all that an admin does, and writes nothing
	Operator Role = "operator"
	Admin    Role = "admin"
)

// Roles lists every role.
var Roles = []Role{Viewer, Auditor, Operator, Admin}

// Includes reports whether the role may do all that other may. Auditors and operators do not include each other.
func (r Role) Includes(other Role) bool {
	return slices.Contains(Roles, r) && (r == other || r == Admin || other == Viewer)
}

// Patterns are rack names in which * stands for any run of characters. None means every rack.
type Patterns []string

var patternShape = regexp.MustCompile(`^[a-z0-9*-]{1,63}$`)

// IsPattern reports whether the text can be one of Patterns.
func IsPattern(text string) bool { return patternShape.MatchString(text) }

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
	// Person is that of whoever made or last rotated it, or else its own id.
	Person     Person
	LastUsedAt time.Time // to the minute; zero if it has not been used
}
