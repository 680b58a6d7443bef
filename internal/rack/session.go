package rack

import "time"

// Session is a secret that stands in for a token or an identity for a while. It has one of the two.
type Session struct {
	PrincipalID string
	Name        string
	TokenHash   []byte // of the token's secret, so that the session ends with that secret
	Identity    Identity
	ExpiresAt   time.Time
}

// Identity is a user or a job that an identity provider has vouched for. It holds no role: the rules in
// force decide that from Claims.
type Identity struct {
	Kind      PrincipalKind `json:"kind"`
	Issuer    string        `json:"issuer"`
	ID        string        `json:"id"`
	Name      string        `json:"name"`
	StartedBy string        `json:"started_by,omitempty"`
	// Claims has only the values that some rule asks for.
	Claims map[string][]string `json:"claims"`
}

// IsZero reports whether there is no identity.
func (i Identity) IsZero() bool { return i.ID == "" }
