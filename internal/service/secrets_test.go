package service_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func TestAFloodOfUnknownTokensCostsFewQueriesAndLocksNobodyOut(t *testing.T) {
	f := newFixture(t)
	var secrets []string
	for i := range 30 {
		secrets = append(secrets, f.secret(service.TokenSpec{Name: fmt.Sprint("bot-", i), Role: rack.Viewer}))
	}
	guesses := 0
	// floodUntilLimited returns the first refusal that is not for the token itself.
	floodUntilLimited := func() *rack.Error {
		for range 10_000 {
			guesses++
			_, err := f.Authenticate(t.Context(), fmt.Sprint("rackd_guess", guesses), "")
			if refusal, _ := errors.AsType[*rack.Error](err); rack.CodeOf(err) != rack.CodeUnauthorized {
				require.Equal(t, rack.CodeRateLimited, rack.CodeOf(err), err)
				return refusal
			}
		}
		t.Fatal("unknown tokens are not limited")
		return nil
	}

	began, before := time.Now(), f.store.Pool().Stat().AcquireCount()
	require.Equal(t, time.Second, floodUntilLimited().RetryAfter)
	require.Greater(t, guesses, 200, "a few mistakes get the answer that the token is unknown")
	for range 20_000 {
		_ = floodUntilLimited()
	}
	queries := f.store.Pool().Stat().AcquireCount() - before
	require.LessOrEqual(t, float64(queries), 202+21*time.Since(began).Seconds())

	// This replica has seen none of the tokens at first, and forgets them at each revocation.
	for len(secrets) > 25 {
		for _, secret := range secrets {
			_ = floodUntilLimited()
			_, err := f.Authenticate(t.Context(), secret, "")
			require.NoError(t, err)
		}
		last := len(secrets) - 1
		_, err := f.RevokeToken(t.Context(), f.admin, fmt.Sprint("bot-", last))
		require.NoError(t, err)
		_, err = f.Authenticate(t.Context(), secrets[last], "")
		require.Contains(t, []rack.Code{rack.CodeUnauthorized, rack.CodeRateLimited}, rack.CodeOf(err))
		secrets = secrets[:last]
	}

	created := f.secret(service.TokenSpec{Name: "late", Role: rack.Viewer})
	for giveUp := time.Now().Add(patience); ; {
		_ = floodUntilLimited()
		_, err := f.Authenticate(t.Context(), created, "")
		if err == nil {
			break
		}
		require.True(t, time.Now().Before(giveUp), "a new token never got through: %v", err)
	}
}
