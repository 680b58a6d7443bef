package service_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestASecretIsStoredOnlyAsAHash(t *testing.T) {
	f := newFixture(t)
	secret := f.secret(service.TokenSpec{Name: "ci-bot", Role: " Operator "})
	require.Regexp(t, `^[A-Za-z0-9_]{40,}$`, secret)
	requireRefusal(t, rack.CodeNotFound, errOf(f.RevokeToken(t.Context(), f.admin, secret)))

	var stored string
	require.NoError(t, f.store.Pool().QueryRow(t.Context(),
		`SELECT (SELECT json_agg(t) FROM tokens t)::text || (SELECT json_agg(a) FROM audit a)::text`).Scan(&stored))
	require.Contains(t, stored, "ci-bot")
	require.NotContains(t, stored, secret)
	requireRefusal(t, rack.CodeUnauthorized, errOf(f.Authenticate(t.Context(), secret+"x", "")))
}

func TestEveryProblemOfATokenIsListed(t *testing.T) {
	f := newFixture(t)
	_, _, err := f.CreateToken(t.Context(), f.admin, service.TokenSpec{
		Name: "Bootstrap", Role: "root", Racks: []string{" "}, ExpiresAt: time.Now().Add(-time.Hour),
	})
	require.Len(t, requireRefusal(t, rack.CodeInvalid, err).Problems, 4)
}

func TestANameIsFreeOnceItsTokenIsRevoked(t *testing.T) {
	f := newFixture(t)
	spec := service.TokenSpec{Name: "ci-bot", Role: rack.Viewer}
	old := f.secret(spec)
	_, _, err := f.CreateToken(t.Context(), f.admin, spec)
	requireRefusal(t, rack.CodeConflict, err)

	for range 2 {
		require.NoError(t, errOf(f.RevokeToken(t.Context(), f.admin, "ci-bot")))
	}
	require.Len(t, f.audit(rack.AuditFilter{Action: rack.ActionTokenRevoke}), 1)
	f.caller(spec)
	requireRefusal(t, rack.CodeUnauthorized, errOf(f.Authenticate(t.Context(), old, "")))
}

func TestRevocationAndExpiryEndStreamsAndWaitsOnOtherReplicas(t *testing.T) {
	f := newFixture(t)
	a, replica := f.set(perZone, "2"), f.replica()
	revoked, err := replica.Authenticate(t.Context(), f.secret(service.TokenSpec{Name: "auditor", Role: rack.Viewer}), "")
	require.NoError(t, err)
	expiring := f.caller(service.TokenSpec{Name: "ci-bot", Role: rack.Viewer, ExpiresAt: time.Now().Add(time.Hour)})

	ends := make(chan error)
	for _, c := range []service.Caller{revoked, expiring} {
		go func() { ends <- errOf(replica.Wait(t.Context(), c, a.ID, service.MaxWait)) }()
		go func() {
			ends <- errOf(replica.Follow(t.Context(), c, a.ID, 0, func([]rack.Event) error { return nil }))
		}()
	}
	require.NoError(t, errOf(f.RevokeToken(t.Context(), f.admin, "auditor")))
	require.NoError(t, errOf(f.store.Pool().Exec(t.Context(), `UPDATE tokens SET expires_at = now() WHERE name = 'ci-bot'`)))
	for range 4 {
		select {
		case err := <-ends:
			requireRefusal(t, rack.CodeUnauthorized, err)
		case <-time.After(patience / 2):
			t.Fatal("a stream or a wait outlived its token")
		}
	}
}

func TestTheBootstrapTokenFollowsItsSetting(t *testing.T) {
	f := newFixture(t)
	const first, second = "the-first-bootstrap-token", "the-second-bootstrap-token"
	works := func(secret string) bool {
		c, _ := f.Authenticate(t.Context(), secret, "")
		return c.Can(rack.Admin)
	}
	require.ErrorContains(t, f.Bootstrap(t.Context(), "short"), "16")
	require.NoError(t, f.Bootstrap(t.Context(), first))
	require.True(t, works(first))

	require.NoError(t, f.Bootstrap(t.Context(), second))
	require.False(t, works(first))
	require.True(t, works(second))

	require.NoError(t, errOf(f.RevokeToken(t.Context(), f.admin, "bootstrap")))
	require.NoError(t, f.Bootstrap(t.Context(), second))
	require.False(t, works(second), "a restart does not lift a revocation")
	require.NoError(t, f.Bootstrap(t.Context(), first))
	require.True(t, works(first))
	require.Len(t, f.audit(rack.AuditFilter{Action: rack.ActionTokenCreate}), 3)
}

func TestAScopedAdminCannotReachBeyondItself(t *testing.T) {
	f := newFixture(t)
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	scoped := f.caller(service.TokenSpec{Name: "staging-admin", Role: rack.Admin, Racks: []string{"staging-*"}, ExpiresAt: expiry})
	f.secret(service.TokenSpec{Name: "ops", Role: rack.Viewer})
	create := func(edit func(*service.TokenSpec)) error {
		spec := service.TokenSpec{Name: "ci-bot", Role: rack.Operator, Racks: []string{"staging-eu-*"}, ExpiresAt: expiry}
		edit(&spec)
		_, _, err := f.CreateToken(t.Context(), scoped, spec)
		return err
	}
	for _, widen := range []func(*service.TokenSpec){
		func(s *service.TokenSpec) { s.Racks = nil },
		func(s *service.TokenSpec) { s.Racks = []string{"staging-1", "prod"} },
		func(s *service.TokenSpec) { s.Delegate = true },
		func(s *service.TokenSpec) { s.ExpiresAt = time.Time{} },
		func(s *service.TokenSpec) { s.ExpiresAt = expiry.Add(time.Second) },
	} {
		requireRefusal(t, rack.CodeForbidden, create(widen))
	}
	require.NoError(t, create(func(*service.TokenSpec) {}))

	tokens := allPages(t, func(p service.Paging) (service.Page[rack.Token], error) { return f.Tokens(t.Context(), scoped, p) })
	require.Len(t, tokens, 2)
	require.Equal(t, []string{"staging-admin", "ci-bot"}, []string{tokens[0].Name, tokens[1].Name})
	requireRefusal(t, rack.CodeNotFound, errOf(f.RevokeToken(t.Context(), scoped, "ops")))
	requireRefusal(t, rack.CodeForbidden, errOf(f.Register(t.Context(), scoped, service.Registration{Name: "prod", Region: "us-east-2", Version: "3.25.7"})))
}

func TestARackOutOfScopeReadsAsOneThatDoesNotExist(t *testing.T) {
	f := newFixture(t)
	ctx, a := t.Context(), f.set(perZone, "2")
	storetest.AddRack(t, f.store, "staging-1", karpenterOn)
	scoped := f.caller(service.TokenSpec{Name: "staging-admin", Role: rack.Admin, Racks: []string{"staging-*"}})

	for _, err := range []error{
		errOf(f.Rack(ctx, scoped, "prod")),
		errOf(f.Change(ctx, scoped, "prod", setting(pace, "1"))),
		errOf(f.Diff(ctx, scoped, service.Side{Rack: "staging-1"}, service.Side{Rack: "prod"})),
		f.DeleteRack(ctx, scoped, "prod", ""),
	} {
		require.Equal(t, `no rack is named "prod"`, requireRefusal(t, rack.CodeNotFound, err).Detail)
	}
	requireRefusal(t, rack.CodeNotFound, errOf(f.Apply(ctx, scoped, a.ID)))
	requireRefusal(t, rack.CodeNotFound, errOf(f.Cancel(ctx, scoped, a.ID)))

	racks, err := f.Racks(ctx, scoped, service.RackFilter{}, service.Paging{})
	require.NoError(t, err)
	require.Len(t, racks.Items, 1)
	history, err := f.History(ctx, scoped, rack.HistoryFilter{}, service.Paging{})
	require.NoError(t, err)
	require.Len(t, history.Items, len(karpenterOn))
	audit, err := f.AuditLog(ctx, scoped, rack.AuditFilter{}, service.Paging{})
	require.NoError(t, err)
	require.Len(t, audit.Items, 1)
}

func TestOnlyADelegateActsForAUser(t *testing.T) {
	f := newFixture(t)
	console := f.secret(service.TokenSpec{Name: "console", Role: rack.Operator, Delegate: true})
	c, err := f.Authenticate(t.Context(), console, "ops@example.com")
	require.NoError(t, err)
	require.NoError(t, errOf(f.Change(t.Context(), c, "prod", setting(pace, "10"))))
	history, err := f.History(t.Context(), f.admin, rack.HistoryFilter{Actor: "ops@example.com"}, service.Paging{})
	require.NoError(t, err)
	require.Len(t, history.Items, 1)
	require.Equal(t, "console", history.Items[0].Actor)
	requireRefusal(t, rack.CodeBadRequest, errOf(f.Authenticate(t.Context(), console, "ops\xff")))

	c, err = f.Authenticate(t.Context(), f.secret(service.TokenSpec{Name: "ci-bot", Role: rack.Admin}), "ops@example.com")
	requireRefusal(t, rack.CodeForbidden, err)
	require.False(t, c.Can(rack.Viewer))
	f.RecordRefusal(t.Context(), c, service.Write{Action: rack.ActionParamsSet, Rack: "prod"}, err)
	entries := f.audit(rack.AuditFilter{Actor: "ci-bot"})
	require.Len(t, entries, 1)
	require.Empty(t, entries[0].OnBehalfOf)
}

func TestEachTokenHasItsOwnRateLimit(t *testing.T) {
	f := newFixture(t)
	limited := service.New(service.Config{Store: f.store, RateLimit: 0.001})
	for _, name := range []string{"ci-bot", "auditor"} {
		secret := f.secret(service.TokenSpec{Name: name, Role: rack.Viewer})
		require.NoError(t, errOf(limited.Authenticate(t.Context(), secret, "")))
		refusal := requireRefusal(t, rack.CodeRateLimited, errOf(limited.Authenticate(t.Context(), secret, "")))
		require.Equal(t, 1000*time.Second, refusal.RetryAfter)
	}
}
