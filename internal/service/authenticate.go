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

// An authenticator recognises one kind of secret.
type authenticator interface {
	// recognise returns the credential that the secret stands for, or nil if it is not of this kind.
	recognise(ctx context.Context, secret string) (credential, error)
}

// A credential is what a caller has presented. It is kept so that a long response can check it again.
type credential interface {
	// principal returns whom the credential identifies now. If it has been revoked or has expired, it
	// returns both the principal and a refusal, so that the audit log can name them.
	principal(ctx context.Context) (rack.Principal, error)
}

// Authenticate finds the caller of one request, and counts the request against the caller's rate
// limit. onBehalfOf is the user whom the request names, if any.
//
// If it refuses a known principal, the Caller has that principal's id and name but no role, and can be
// used only for RecordRefusal.
func (s *Service) Authenticate(ctx context.Context, secret, onBehalfOf string) (Caller, error) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return Caller{}, Caller{}.Require(rack.Viewer)
	}
	presented, err := s.recognise(ctx, secret)
	if err != nil {
		return Caller{}, err
	}
	c := Caller{OnBehalfOf: strings.TrimSpace(onBehalfOf), credential: presented}
	if c.Principal, err = presented.principal(ctx); c.ID == "" {
		return Caller{}, err
	}
	if err = cmp.Or(s.limits.take(c.Principal, time.Now()), err, c.checkDelegation()); err != nil {
		c.Role = ""
	}
	return c, err
}

func (s *Service) recognise(ctx context.Context, secret string) (credential, error) {
	for _, source := range s.authenticators {
		if presented, err := source.recognise(ctx, secret); presented != nil || err != nil {
			return presented, err
		}
	}
	return nil, unknownToken()
}

func unknownToken() error { return rack.Errorf(rack.CodeUnauthorized, "the token is not known") }

func (c Caller) checkDelegation() error {
	switch {
	case c.OnBehalfOf == "":
		return nil
	case !c.Delegate:
		return rack.Errorf(rack.CodeForbidden, "token %q is not a delegate, so it may not send X-Rackd-Actor", c.Name)
	case !formats.IsText(c.OnBehalfOf) || len(c.OnBehalfOf) > maxActor || strings.ContainsFunc(c.OnBehalfOf, unicode.IsControl):
		return rack.Errorf(rack.CodeBadRequest, "X-Rackd-Actor must be one line of UTF-8 text, of at most %d bytes", maxActor)
	}
	return nil
}

// Recheck refuses a caller whose credential has stopped being valid since Authenticate. The service's
// own waits, streams and exports call it; so should any other response that stays open.
func (s *Service) Recheck(ctx context.Context, c Caller) (err error) {
	if c.credential == nil {
		return c.Require(rack.Viewer)
	}
	if c.Principal, err = c.credential.principal(ctx); err != nil {
		return err
	}
	return c.checkDelegation()
}
