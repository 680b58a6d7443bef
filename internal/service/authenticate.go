package service

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
)

const (
	// recheckPeriod is how often waits and streams check that their caller is still valid.
	recheckPeriod = time.Second

	maxActor = 200
)

// Authenticate finds the caller of one request, and counts the request against the caller's rate
// limit. onBehalfOf is the user whom the request names, if any.
//
// If it refuses a known principal, the Caller has that principal's id and name but no role, and can be
// used only for RecordRefusal.
func (s *Service) Authenticate(ctx context.Context, secret, onBehalfOf string) (Caller, error) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return Caller{}, Caller{}.Require(rack.Viewer)
	}
	hash := hashSecret(secret)
	if err := s.secrets.limitLookups(ctx, hash); err != nil {
		return Caller{}, err
	}
	principal, err := s.principalOf(ctx, hash)
	if principal.ID == "" {
		return Caller{}, err
	}
	c := Caller{Principal: principal, OnBehalfOf: cmp.Or(strings.TrimSpace(onBehalfOf), principal.StartedBy), secret: &hash}
	if err = cmp.Or(s.limits.take(c.Principal, time.Now()), err, c.checkDelegation()); err != nil {
		c.Role = ""
	}
	return c, err
}

// principalOf returns whom a secret identifies now. If it is no longer valid, it returns both the principal
// and a refusal, so that the audit log can name them.
func (s *Service) principalOf(ctx context.Context, hash secretHash) (p rack.Principal, err error) {
	found, err := s.secrets.find(ctx, hash)
	switch session := found.Session; {
	case err != nil:
		return p, err
	case found.Token != nil:
		p, err = principalOfToken(*found.Token, found.ReplacedAt)
	case session.Identity.IsZero(): // the secret of its token has been replaced
		p, err = rack.Principal{ID: session.PrincipalID, Name: session.Name}, sessionEnded()
	default:
		if p, err = s.signIn.Principal(session.Identity); err != nil {
			err = rack.Errorf(rack.CodeUnauthorized, "%v", err)
		}
		if p.Kind == rack.PrincipalJob { // unlike a person, it may not make a token that outlives its session
			p.ExpiresAt = session.ExpiresAt
		}
	}
	if err == nil && found.Session != nil && hasPassed(found.Session.ExpiresAt) {
		err = sessionEnded()
	}
	return p, err
}

func principalOfToken(t rack.Token, replacedAt time.Time) (rack.Principal, error) {
	p := rack.Principal{
		ID: t.ID, Kind: rack.PrincipalToken, Name: t.Name, Person: t.Person, Role: t.Role, Racks: t.Racks, Delegate: t.Delegate, ExpiresAt: t.ExpiresAt,
	}
	if t.ID == bootstrapName {
		p.Kind = rack.PrincipalBootstrap
	}
	switch {
	case !t.RevokedAt.IsZero():
		return p, rack.Errorf(rack.CodeUnauthorized, "token %q has been revoked", t.Name)
	case hasPassed(t.ExpiresAt):
		return p, rack.Errorf(rack.CodeUnauthorized, "token %q expired at %s", t.Name, t.ExpiresAt.Format(time.RFC3339))
	case hasPassed(replacedAt):
		return p, rack.Errorf(rack.CodeUnauthorized, "token %q has been rotated, and this secret stopped working at %s", t.Name, replacedAt.Format(time.RFC3339))
	}
	return p, nil
}

// hasPassed takes the zero time for never.
func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func sessionEnded() error {
	return rack.Errorf(rack.CodeUnauthorized, "the session has ended: sign in again")
}

func unknownToken() error { return rack.Errorf(rack.CodeUnauthorized, "the token is not known") }

func (c Caller) checkDelegation() error {
	switch {
	case c.OnBehalfOf == c.StartedBy:
		return nil
	case !c.Delegate:
		return rack.Errorf(rack.CodeForbidden, "%s is not a delegate, so it may not send X-Rackd-Actor", describe(c.Principal))
	case !formats.IsText(c.OnBehalfOf) || len(c.OnBehalfOf) > maxActor || strings.ContainsFunc(c.OnBehalfOf, unicode.IsControl):
		return rack.Errorf(rack.CodeBadRequest, "X-Rackd-Actor must be one line of UTF-8 text, of at most %d bytes", maxActor)
	}
	return nil
}

// Recheck refuses a caller whose credential has stopped being valid since Authenticate. The service's
// own waits, streams and exports call it; so should any other response that stays open.
func (s *Service) Recheck(ctx context.Context, c Caller) (err error) {
	if c.secret == nil {
		return c.Require(rack.Viewer)
	}
	if c.Principal, err = s.principalOf(ctx, *c.secret); err != nil {
		return err
	}
	return c.checkDelegation()
}
