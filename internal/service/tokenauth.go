package service

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const (
	// tokenLifetime is how long a token is cached. A revocation holds everywhere after that, and ends waits
	// and streams recheckPeriod later. Together they must stay well under five seconds.
	tokenLifetime      = 2 * time.Second
	tokenLookupTimeout = 10 * time.Second

	// Each replica looks up this many secrets that it has not seen before, a second and in a burst.
	newSecretsPerSecond = 20
	newSecretsBurst     = 200
	// validLifetime is how long the list of valid secrets is used before it is read again.
	validLifetime = time.Second
)

// secretHash needs no salt or stretching, since the secrets that we issue are long and random.
type secretHash [sha256.Size]byte

func hashSecret(secret string) secretHash { return sha256.Sum256([]byte(secret)) }

// tokenCache is the authenticator for tokens, and saves most requests a query. It holds only tokens that
// exist, so guesses cannot grow it.
type tokenCache struct {
	store      *store.Store
	lookups    singleflight.Group
	newSecrets *rate.Limiter

	mu         sync.RWMutex
	known      map[secretHash]cachedToken
	valid      map[secretHash]bool // read only while newSecrets is used up; replaced, never changed
	validUntil time.Time
}

type cachedToken struct {
	token rack.Token
	stale time.Time
}

func newTokenCache(from *store.Store) *tokenCache {
	return &tokenCache{store: from, newSecrets: rate.NewLimiter(newSecretsPerSecond, newSecretsBurst), known: map[secretHash]cachedToken{}}
}

// recognise takes any secret to be a token, since the bootstrap token has no fixed form. So it must be
// the last authenticator.
func (tc *tokenCache) recognise(ctx context.Context, secret string) (credential, error) {
	hash := hashSecret(secret)
	if err := tc.limitLookups(ctx, hash); err != nil {
		return nil, err
	}
	return tokenCredential{tc, hash}, nil
}

type tokenCredential struct {
	cache *tokenCache
	hash  secretHash
}

func (c tokenCredential) principal(ctx context.Context) (rack.Principal, error) {
	t, err := c.cache.find(ctx, c.hash)
	if err != nil {
		return rack.Principal{}, err
	}
	p := rack.Principal{ID: t.ID, Kind: rack.PrincipalToken, Name: t.Name, Role: t.Role, Racks: t.Racks, Delegate: t.Delegate, ExpiresAt: t.ExpiresAt}
	if t.ID == bootstrapName {
		p.Kind = rack.PrincipalBootstrap
	}
	switch {
	case !t.RevokedAt.IsZero():
		return p, rack.Errorf(rack.CodeUnauthorized, "token %q has been revoked", t.Name)
	case !t.ExpiresAt.IsZero() && !time.Now().Before(t.ExpiresAt):
		return p, rack.Errorf(rack.CodeUnauthorized, "token %q expired at %s", t.Name, t.ExpiresAt.Format(time.RFC3339))
	}
	return p, nil
}

// limitLookups decides whether a secret is worth a query, so that guesses cannot take the connections that
// renew leases. Past the limit it consults one shared list of the valid secrets, so that a flood of
// guesses does not lock out even a token that this replica has yet to see.
func (tc *tokenCache) limitLookups(ctx context.Context, hash secretHash) error {
	tc.mu.RLock()
	_, seen := tc.known[hash]
	valid, until := tc.valid, tc.validUntil
	tc.mu.RUnlock()
	if seen || tc.newSecrets.Allow() {
		return nil
	}
	if time.Now().After(until) {
		var err error
		if valid, err = sharedLookup(ctx, &tc.lookups, "valid", tc.loadValid); err != nil {
			return err
		}
	}
	if valid[hash] {
		return nil
	}
	refusal := rack.Errorf(rack.CodeRateLimited, "too many requests have had unknown tokens: check the token, or try again if it was just created")
	refusal.RetryAfter = validLifetime
	return refusal
}

func (tc *tokenCache) loadValid(ctx context.Context) (map[secretHash]bool, error) {
	hashes, err := tc.store.ValidTokenHashes(ctx)
	if err != nil {
		return nil, err
	}
	valid := make(map[secretHash]bool, len(hashes))
	for _, stored := range hashes {
		var hash secretHash
		copy(hash[:], stored)
		valid[hash] = true
	}
	tc.mu.Lock()
	defer tc.mu.Unlock()
	tc.valid, tc.validUntil = valid, time.Now().Add(validLifetime)
	return valid, nil
}

func (tc *tokenCache) find(ctx context.Context, hash secretHash) (rack.Token, error) {
	tc.mu.RLock()
	cached := tc.known[hash]
	tc.mu.RUnlock()
	if time.Now().Before(cached.stale) {
		return cached.token, nil
	}
	return sharedLookup(ctx, &tc.lookups, string(hash[:]), func(ctx context.Context) (rack.Token, error) { return tc.load(ctx, hash) })
}

func (tc *tokenCache) load(ctx context.Context, hash secretHash) (rack.Token, error) {
	stale := time.Now().Add(tokenLifetime)
	token, found, err := tc.store.TokenByHash(ctx, hash[:])
	if err != nil {
		return token, err
	}
	tc.mu.Lock()
	defer tc.mu.Unlock()
	if !found {
		delete(tc.known, hash) // a bootstrap token that was replaced
		return token, unknownToken()
	}
	tc.known[hash] = cachedToken{token, stale}
	return token, nil
}

// flush makes a change of a token hold at once on this replica.
func (tc *tokenCache) flush() {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	clear(tc.known)
	tc.validUntil = time.Time{}
}

// sharedLookup runs load once for all who ask for the key meanwhile.
func sharedLookup[T any](ctx context.Context, lookups *singleflight.Group, key string, load func(context.Context) (T, error)) (found T, err error) {
	lookup := lookups.DoChan(key, func() (any, error) {
		// Others share this lookup, so it must not end with the request that began it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tokenLookupTimeout)
		defer cancel()
		loaded, err := load(ctx)
		if err != nil && ctx.Err() != nil {
			err = rack.Errorf(rack.CodeUnavailable, "the database did not answer in time: try again shortly")
		}
		return loaded, err
	})
	select {
	case <-ctx.Done():
		return found, ctx.Err()
	case result := <-lookup:
		return result.Val.(T), result.Err
	}
}
