package rack

import (
	"cmp"
	"strings"
	"time"
)

// PrincipalKind says how a principal was identified.
type PrincipalKind string

// The kinds of principal.
const (
	PrincipalToken     PrincipalKind = "token"     // a token that an admin created
	PrincipalBootstrap PrincipalKind = "bootstrap" // the token from the server's settings
	PrincipalLocal     PrincipalKind = "local"     // a command with direct access to the database
	PrincipalUser      PrincipalKind = "user"      // someone who signed in with the identity provider
	PrincipalJob       PrincipalKind = "job"       // a job of GitHub Actions
)

// Principal is whoever makes a request, and what they may do.
type Principal struct {
	// ID is unique across all kinds. It never changes and is never reused, unlike Name.
	ID        string
	Kind      PrincipalKind
	Name      string
	Person    Person
	Role      Role
	Racks     Patterns
	Delegate  bool      // it may name the user that it acts for
	StartedBy string    // the user who started a job
	ExpiresAt time.Time // zero: never
}

// Person is whom a principal counts as when a change needs a second one. It is the id of a user, of a job's
// repository, or of a token that bootstrap or local made. Those two are nobody, which is empty.
type Person string

// JobPrefix starts the id and the name of a job.
const JobPrefix = "github:"

// MayApprove reports whether the person can be a second one. A job cannot: the author could have started it.
func (p Person) MayApprove() bool { return p != "" && !strings.HasPrefix(string(p), JobPrefix) }

// Signer is a principal as the record names them.
type Signer struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	OnBehalfOf string `json:"on_behalf_of,omitempty"`
	Person     Person `json:"person,omitempty"`
}

// IsZero reports whether nobody has signed.
func (s Signer) IsZero() bool { return s.ID == "" }

// SharesName reports whether the two go by one name, as someone does who has signed in and also has a token, or for whom a delegate acts.
func (s Signer) SharesName(other Signer) bool {
	return strings.EqualFold(cmp.Or(s.OnBehalfOf, s.Name), cmp.Or(other.OnBehalfOf, other.Name))
}

func (s Signer) String() string {
	if s.OnBehalfOf == "" {
		return s.Name
	}
	return s.OnBehalfOf + " through " + s.Name
}
