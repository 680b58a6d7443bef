package service

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const (
	// secretLifetime is how long a secret is cached. A revocation holds everywhere after that, and ends waits
	// and streams recheckPeriod later. Together they must stay well under five seconds.
	secretLifetime      = 2 * time.Second
	secretLookupTimeout = 10 * time.Second

	// secretMemory is how long a secret that is not used still counts as seen.
	secretMemory = time.Hour
	// lastUsePeriod is how far a token's recorded last use may lag.
	lastUsePeriod  = time.Minute
	lastUseTimeout = time.Second

	// Each replica looks up this many secrets that it has not seen before, a second and in a burst.
	newSecretsPerSecond = 20
	newSecretsBurst     = 200
	// validLifetime is how long the list of valid secrets is used before it is read again.
	validLifetime = time.Second
)

// secretHash needs no salt or stretching, since the secrets that we issue are long and random.
type secretHash [sha256.Size]byte

func hashSecret(secret string) secretHash { return sha256.Sum256([]byte(secret)) }

// newSecret makes the secret of a token or a session.
func newSecret() (string, secretHash) {
	secret := "rackd_" + rand.Text() + rand.Text()
	return secret, hashSecret(secret)
}

// secretCache saves most requests a query. It holds only secrets that exist, so guesses cannot grow it.
type secretCache struct {
	store      *store.Store
	log        *slog.Logger
	lookups    singleflight.Group
	newSecrets *rate.Limiter

	mu           sync.RWMutex
	known        map[secretHash]cachedSecret
	nextEviction time.Time
	valid        map[secretHash]bool // read only while newSecrets is used up; replaced, never changed
	validUntil   time.Time
}

type cachedSecret struct {
	store.Secret
	stale time.Time
}

func newSecretCache(from *store.Store, log *slog.Logger) *secretCache {
	return &secretCache{store: from, log: log, newSecrets: rate.NewLimiter(newSecretsPerSecond, newSecretsBurst), known: map[secretHash]cachedSecret{}}
}

// limitLookups decides whether a secret is worth a query, so that guesses cannot take the connections that
// renew leases. Past the limit it consults one shared list of the valid secrets, so that a flood of
// guesses does not lock out even a token that this replica has yet to see.
func (sc *secretCache) limitLookups(ctx context.Context, hash secretHash) error {
	sc.mu.RLock()
	_, seen := sc.known[hash]
	valid, until := sc.valid, sc.validUntil
	sc.mu.RUnlock()
	if seen || sc.newSecrets.Allow() {
		return nil
	}
	if time.Now().After(until) {
		var err error
		if valid, err = sharedLookup(ctx, &sc.lookups, "valid", sc.loadValid); err != nil {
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

func (sc *secretCache) loadValid(ctx context.Context) (map[secretHash]bool, error) {
	hashes, err := sc.store.ValidSecrets(ctx)
	if err != nil {
		return nil, err
	}
	valid := make(map[secretHash]bool, len(hashes))
	for _, stored := range hashes {
		var hash secretHash
		copy(hash[:], stored)
		valid[hash] = true
	}
	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.valid, sc.validUntil = valid, time.Now().Add(validLifetime)
	return valid, nil
}

// find returns what a secret stands for, valid or not, and refuses one that stands for nothing.
func (sc *secretCache) find(ctx context.Context, hash secretHash) (store.Secret, error) {
	sc.mu.RLock()
	cached := sc.known[hash]
	sc.mu.RUnlock()
	if time.Now().Before(cached.stale) {
		return cached.Secret, nil
	}
	return sharedLookup(ctx, &sc.lookups, string(hash[:]), func(ctx context.Context) (store.Secret, error) { return sc.load(ctx, hash) })
}

func (sc *secretCache) load(ctx context.Context, hash secretHash) (store.Secret, error) {
	now := time.Now()
	found, err := sc.store.Secret(ctx, hash[:])
	if err != nil {
		return found, err
	}
	sc.recordUse(ctx, found)
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if now.After(sc.nextEviction) {
		maps.DeleteFunc(sc.known, func(_ secretHash, cached cachedSecret) bool { return now.Sub(cached.stale) > secretMemory })
		sc.nextEviction = now.Add(evictionPeriod)
	}
	if found.Token == nil && found.Session == nil {
		delete(sc.known, hash) // a session that was ended, or a bootstrap token that was replaced
		return found, unknownToken()
	}
	sc.known[hash] = cachedSecret{found, now.Add(secretLifetime)}
	return found, nil
}

// recordUse keeps a valid token's last use up to date. A failure stops no request.
func (sc *secretCache) recordUse(ctx context.Context, found store.Secret) {
	if found.Token == nil || time.Since(found.Token.LastUsedAt) < lastUsePeriod {
		return
	}
	if _, invalid := principalOfToken(*found.Token, found.ReplacedAt); invalid != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastUseTimeout)
	defer cancel()
	if err := sc.store.RecordUse(ctx, found.Token.ID); err != nil {
		sc.log.Debug("a token's use was not recorded", "token", found.Token.Name, "error", err)
	}
}

// flush makes a change of a token or a session hold at once on this replica.
func (sc *secretCache) flush() {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	clear(sc.known)
	sc.validUntil = time.Time{}
}

// sharedLookup runs load once for all who ask for the key meanwhile.
func sharedLookup[T any](ctx context.Context, lookups *singleflight.Group, key string, load func(context.Context) (T, error)) (found T, err error) {
	lookup := lookups.DoChan(key, func() (any, error) {
		// Others share this lookup, so it must not end with the request that began it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), secretLookupTimeout)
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
