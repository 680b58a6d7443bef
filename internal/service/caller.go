package service

import (
	"context"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const (
	// A revocation holds everywhere after tokenLifetime, and ends waits and streams
	// recheckPeriod later. Together they must stay well under five seconds.
	tokenLifetime = 2 * time.Second
	recheckPeriod = time.Second

	maxActor = 200
)

// Caller is who makes a request. The zero Caller may do nothing.
type Caller struct {
	rack.Token
	OnBehalfOf string // the user that a delegate token acts for

	hash secretHash // zero for Local
}

// Local is an admin for commands that reach the database directly, such as `rackd token`.
func Local() Caller {
	return Caller{Token: rack.Token{ID: localName, Name: localName, Role: rack.Admin}}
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

// reach refuses a caller who may not act on the rack in that role. Out of scope comes first, and
// reads the same as a rack that does not exist.
func (c Caller) reach(name string, role rack.Role) error {
	if !c.Racks.Match(name) || !isText(name) {
		return store.NoRack(name)
	}
	return c.Require(role)
}

// Authenticate finds the caller of one request, and counts the request against the token's rate
// limit. onBehalfOf is the user whom the request names, if any.
//
// If it refuses a known token, the Caller has that token's name and no role: it is good for
// RecordRefusal alone.
func (s *Service) Authenticate(ctx context.Context, secret, onBehalfOf string) (Caller, error) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return Caller{}, Caller{}.Require(rack.Viewer)
	}
	c := Caller{OnBehalfOf: strings.TrimSpace(onBehalfOf), hash: hashSecret(secret)}
	err := s.tokens.admit(ctx, c.hash)
	if err != nil {
		return Caller{}, err
	}
	if c.Token, err = s.tokens.find(ctx, c.hash); err != nil {
		return Caller{}, err
	}
	if err = s.limits.admit(c.Token); err == nil {
		err = c.check()
	}
	if err != nil {
		c.Role = ""
	}
	return c, err
}

func (c Caller) check() error {
	switch {
	case !c.RevokedAt.IsZero():
		return rack.Errorf(rack.CodeUnauthorized, "token %q has been revoked", c.Name)
	case !c.ExpiresAt.IsZero() && !time.Now().Before(c.ExpiresAt):
		return rack.Errorf(rack.CodeUnauthorized, "token %q expired at %s", c.Name, c.ExpiresAt.Format(time.RFC3339))
	case c.OnBehalfOf == "":
		return nil
	case !c.Delegate:
		return rack.Errorf(rack.CodeForbidden, "token %q is not a delegate, so it may not send X-Rackd-Actor", c.Name)
	case !isText(c.OnBehalfOf) || len(c.OnBehalfOf) > maxActor || strings.ContainsFunc(c.OnBehalfOf, unicode.IsControl):
		return rack.Errorf(rack.CodeBadRequest, "X-Rackd-Actor must be one line of UTF-8 text, of at most %d bytes", maxActor)
	}
	return nil
}

// Recheck refuses a caller whose token has stopped being valid since Authenticate. The service's
// own waits, streams and exports call it; so should any other response that stays open.
func (s *Service) Recheck(ctx context.Context, c Caller) (err error) {
	if c.hash == (secretHash{}) {
		return c.Require(rack.Viewer)
	}
	if c.Token, err = s.tokens.find(ctx, c.hash); err != nil {
		return err
	}
	return c.check()
}

type rateLimits struct {
	perSecond float64
	buckets   sync.Map // token id -> *rate.Limiter
}

func (l *rateLimits) admit(token rack.Token) error {
	if l.perSecond <= 0 {
		return nil
	}
	bucket, ok := l.buckets.Load(token.ID)
	if !ok {
		bucket, _ = l.buckets.LoadOrStore(token.ID, rate.NewLimiter(rate.Limit(l.perSecond), max(int(2*l.perSecond), 1)))
	}
	if bucket.(*rate.Limiter).Allow() {
		return nil
	}
	refusal := rack.Errorf(rack.CodeRateLimited, "token %q is over its limit of %g requests a second", token.Name, l.perSecond)
	refusal.RetryAfter = max(time.Second, time.Duration(float64(time.Second)/l.perSecond))
	return refusal
}
