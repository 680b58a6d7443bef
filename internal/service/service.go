// Package service holds rackd's use cases, for every front end and for the workers.
//
// A method that a front end calls takes the Caller that Authenticate returned and does its own
// authorisation, so a front end can do nothing that the caller may not. The methods with no Caller sign
// someone in, or are for the server itself: Finish, CheckDrift, AdvanceProposal and AdvanceRollout for its
// workers, Bootstrap at start-up, and Ready for its probe.
//
// A refusal is a *rack.Error, whose Detail is fit to show; any other error is not. Refused writes reach
// the audit log from here. No transaction is open during a call to a cloud.
//
// What a method returns is masked for its caller (mask.go), and what it may cost is bounded (limits.go). Memory
// counts against a caller until the call's context ends, so that context must end with the request.
package service

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/signin"
	"github.com/rackd/rackd/internal/store"
)

// Config is what a Service is made of.
type Config struct {
	Store  *store.Store
	Cloud  cloud.Provider // may be nil if only tokens are managed
	Logger *slog.Logger   // nil: the default
	// RateLimit is how many requests a second this replica allows each principal, in bursts of
	// up to twice as many. Zero allows any number.
	RateLimit float64
	SignIn    signin.Settings
}

// Service is safe for concurrent use.
type Service struct {
	store   *store.Store
	cloud   cloud.Provider
	log     *slog.Logger
	secrets *secretCache
	limits  *rateLimits
	// capacity is shared by all callers, while limits counts each one's requests.
	capacity *capacity
	// observations are the reads of clusters that requests share.
	observations observations
	signIn       signIn
	// resolve validates a change while no lock is held. Tests replace it.
	resolve func(rack.Rack, rack.Request) (plan.Resolution, error)
}

// New makes a Service. It starts nothing.
func New(config Config) *Service {
	log := cmp.Or(config.Logger, slog.Default())
	return &Service{
		store:    config.Store,
		cloud:    config.Cloud,
		log:      log,
		secrets:  newSecretCache(config.Store, log),
		signIn:   newSignIn(config.SignIn),
		limits:   newRateLimits(config.RateLimit),
		capacity: newCapacity(),
		resolve:  plan.Resolve,
	}
}

// Ready reports whether the database accepts writes and sweeps complete. A replica that is older than the schema is still
// ready, or an upgrade would take them all out of service at once.
func (s *Service) Ready(ctx context.Context) error { return s.store.Ping(ctx) }

// refusalIn is the refusal in err's chain, or nil.
func refusalIn(err error) *rack.Error {
	refusal, _ := errors.AsType[*rack.Error](err)
	return refusal
}
