package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"
	"unicode"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Session is a session that has just started. Its secret works as a token does, and is returned only now.
type Session struct {
	Secret    string
	ExpiresAt time.Time
	Principal rack.Principal
}

// sessionFor is a new session for a caller. One that comes from a session ends no later, or it could be renewed for ever.
func (s *Service) sessionFor(ctx context.Context, c Caller) (rack.Session, error) {
	if err := c.Require(rack.Viewer); err != nil || c.secret == nil {
		return rack.Session{}, cmp.Or(err, unknownToken())
	}
	found, err := s.secrets.find(ctx, *c.secret)
	if err != nil {
		return rack.Session{}, err
	}
	if found.Session != nil {
		return *found.Session, nil
	}
	return rack.Session{PrincipalID: c.ID, Name: c.Name, TokenHash: c.secret[:], ExpiresAt: time.Now().Add(s.signIn.SessionLifetime)}, nil
}

// StartSession gives the caller a secret to use in place of its token.
func (s *Service) StartSession(ctx context.Context, c Caller) (Session, error) {
	session, err := s.sessionFor(ctx, c)
	if err != nil {
		return Session{}, err
	}
	secret, hash := newSecret()
	if err := s.store.StartSession(ctx, hash[:], session, store.Proof{}, Write{Action: rack.ActionSessionStart}.accepted(c, "with a token")); err != nil {
		return Session{}, err
	}
	return Session{Secret: secret, ExpiresAt: session.ExpiresAt, Principal: c.Principal}, nil
}

// EndSession ends the session that a secret belongs to, on every replica. Any other secret is left as it is.
// It needs no valid caller, so that nothing keeps someone from signing out.
func (s *Service) EndSession(ctx context.Context, secret string) error {
	hash := hashSecret(strings.TrimSpace(secret))
	if err := s.secrets.limitLookups(ctx, hash); rack.CodeOf(err) == rack.CodeRateLimited {
		return nil // only a secret that is not valid is limited
	}
	found, err := s.secrets.find(ctx, hash)
	if rack.CodeOf(err) == rack.CodeUnauthorized || err == nil && found.Session == nil {
		return nil
	} else if err != nil {
		return err
	}
	defer s.secrets.flush()
	owner := Caller{Principal: rack.Principal{ID: found.Session.PrincipalID, Name: found.Session.Name}}
	return s.store.EndSession(ctx, hash[:], Write{Action: rack.ActionSessionEnd}.accepted(owner, "signed out"))
}

// EndSessionsOf ends every session of the user, job or token that has the name or id, and counts them.
func (s *Service) EndSessionsOf(ctx context.Context, c Caller, nameOrID, reason string) (ended int, err error) {
	write := Write{Action: rack.ActionSessionEnd, Target: strings.TrimSpace(nameOrID), Reason: reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := cmp.Or(c.requireFleetAdmin("end sessions"), cleanFilter("name", &nameOrID), checkReason(reason)); err != nil {
		return 0, err
	}
	if nameOrID == "" {
		return 0, rack.Invalid(rack.Problem{Param: "name", Message: "name is required"})
	}
	defer s.secrets.flush()
	return s.store.EndSessionsOf(ctx, nameOrID, write.accepted(c, "every session"))
}

const (
	loginLifetime = 10 * time.Minute
	// codeLetters have no vowels, so that a code spells no word.
	codeLetters = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength  = 8
)

// Login is a secret that starts to work, as a session, once someone who is signed in confirms the code.
type Login struct {
	Secret, Code string
	ExpiresAt    time.Time
}

// BeginLogin is for a program that has no token.
func (s *Service) BeginLogin(ctx context.Context) (Login, error) {
	if err := admit(s.signIn.loginsLimit); err != nil {
		return Login{}, err
	}
	var code string
	for len(code) < codeLength {
		if letter := rand.Text()[:1]; strings.Contains(codeLetters, letter) {
			code += letter
		}
	}
	secret, hash := newSecret()
	login := Login{Secret: secret, Code: code[:codeLength/2] + "-" + code[codeLength/2:], ExpiresAt: time.Now().Add(loginLifetime)}
	return login, s.store.AddLogin(ctx, code, hash[:], login.ExpiresAt)
}

// ConfirmLogin lets the program that shows the code act as the caller, for as long as the caller's own session lasts.
func (s *Service) ConfirmLogin(ctx context.Context, c Caller, typed string) (until time.Time, err error) {
	write := Write{Action: rack.ActionSessionStart}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	session, err := s.sessionFor(ctx, c)
	if err = cmp.Or(err, cleanFilter("code", &typed)); err != nil {
		return until, err
	}
	code := strings.Join(strings.FieldsFunc(strings.ToUpper(typed), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "")
	return session.ExpiresAt, s.store.ConfirmLogin(ctx, code, session, write.accepted(c, "for rackctl, by its code"))
}
