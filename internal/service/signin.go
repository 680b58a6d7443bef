package service

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/signin"
	"github.com/rackd/rackd/internal/store"
)

// jobLifetime is how long a job's session lasts. rackctl gets another before it ends.
const jobLifetime = time.Hour

// signIn is the ways to a session that need no token.
type signIn struct {
	signin.Settings
	people *signin.People // nil unless it is set up; likewise jobs
	jobs   *signin.Jobs
	// Anyone can set these off, and each costs a write or a call to a provider. They have a limit each, so that
	// a flood of one leaves the others open.
	peopleLimit, jobsLimit, loginsLimit *rate.Limiter
}

func newSignIn(settings signin.Settings) signIn {
	const perSecond, burst = 10, 200
	settings.SessionLifetime = cmp.Or(settings.SessionLifetime, signin.DefaultSessionLifetime)
	return signIn{
		Settings: settings, people: signin.NewPeople(settings), jobs: signin.NewJobs(settings),
		peopleLimit: rate.NewLimiter(perSecond, burst), jobsLimit: rate.NewLimiter(perSecond, burst), loginsLimit: rate.NewLimiter(perSecond, burst),
	}
}

func admit(limit *rate.Limiter) error {
	if limit.Allow() {
		return nil
	}
	refusal := rack.Errorf(rack.CodeRateLimited, "too many sign-ins are being tried: try again shortly, or use a token")
	refusal.RetryAfter = time.Second
	return refusal
}

// ProviderSignInURL is the address of the server for a sign-in with the identity provider. It is empty if none is set up.
func (s *Service) ProviderSignInURL() string {
	if s.signIn.people == nil {
		return ""
	}
	return s.signIn.URL
}

func (s signIn) admitPerson() error {
	if s.people == nil {
		return rack.Errorf(rack.CodeNotFound, "this server has no identity provider: sign in with a token")
	}
	return admit(s.peopleLimit)
}

// BeginSignIn returns the provider's address to send a browser to, and what that browser has to bring back.
func (s *Service) BeginSignIn(ctx context.Context) (address string, _ signin.Attempt, err error) {
	if err := s.signIn.admitPerson(); err != nil {
		return "", signin.Attempt{}, err
	}
	return s.signIn.people.Begin(ctx)
}

// FinishSignIn starts a session for whoever the provider has sent back with that query.
func (s *Service) FinishSignIn(ctx context.Context, attempt signin.Attempt, answer url.Values) (Session, error) {
	if err := s.signIn.admitPerson(); err != nil {
		return Session{}, err
	}
	verified, err := s.signIn.people.Finish(ctx, attempt, answer)
	if err != nil {
		s.RecordRefusal(ctx, Caller{Principal: rack.Principal{ID: verified.ID, Name: verified.Name}}, Write{Action: rack.ActionSessionStart}, err)
		return Session{}, err
	}
	session, err := s.startVerified(ctx, verified, s.signIn.SessionLifetime)
	s.RecordRefusal(ctx, Caller{Principal: session.Principal}, Write{Action: rack.ActionSessionStart}, err)
	return session, err
}

// Exchange starts a session for the job that a token of GitHub Actions belongs to.
func (s *Service) Exchange(ctx context.Context, token string) (Session, error) {
	if s.signIn.jobs == nil {
		return Session{}, rack.Errorf(rack.CodeUnauthorized, "this server takes no tokens of GitHub Actions: its sign-in settings have no rules for github")
	}
	if err := admit(s.signIn.jobsLimit); err != nil {
		return Session{}, err
	}
	verified, err := s.signIn.jobs.Verify(ctx, token)
	if err != nil {
		return Session{}, err
	}
	session, err := s.startVerified(ctx, verified, jobLifetime)
	if refusal := refusalIn(err); refusal != nil && refusal.Code == rack.CodeForbidden {
		err = rack.Errorf(refusal.Code, "%s (this job has %s)", refusal.Detail, verified.Detail)
	}
	// Anyone can make a repository, so only one that a rule names may add to the audit log.
	if verified.Claims["repository_id"] != nil {
		s.RecordRefusal(ctx, Caller{Principal: session.Principal, OnBehalfOf: verified.StartedBy}, Write{Action: rack.ActionSessionStart}, err)
	}
	return session, err
}

// startVerified returns the principal even with a refusal.
func (s *Service) startVerified(ctx context.Context, verified signin.Verified, lifetime time.Duration) (session Session, err error) {
	if session.Principal, err = s.signIn.Principal(verified.Identity); err != nil {
		return session, err
	}
	secret, hash := newSecret()
	stored := rack.Session{PrincipalID: verified.ID, Name: verified.Name, Identity: verified.Identity, ExpiresAt: time.Now().Add(lifetime)}
	proof := hashSecret(verified.Issuer + " " + verified.Proof)
	detail := strings.TrimSuffix(fmt.Sprintf("%s, %s", describeReach(session.Principal.Role, session.Principal.Racks), verified.Detail), ", ")
	entry := Write{Action: rack.ActionSessionStart}.accepted(Caller{Principal: session.Principal, OnBehalfOf: verified.StartedBy}, detail)
	if err := s.store.StartSession(ctx, hash[:], stored, store.Proof{Hash: proof[:], ExpiresAt: verified.ProofExpiry}, entry); err != nil {
		return session, err
	}
	session.Secret, session.ExpiresAt = secret, stored.ExpiresAt
	return session, nil
}
