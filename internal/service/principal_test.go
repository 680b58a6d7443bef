package service_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func TestTheRecordDistinguishesTwoTokensOfOneName(t *testing.T) {
	f := newFixture(t)
	ctx, spec := t.Context(), service.TokenSpec{Name: "ci-bot", Role: rack.Operator}
	var ids []string
	for _, value := range []string{"2", "3"} {
		secret := f.secret(spec)
		c, err := f.Authenticate(ctx, secret, "")
		require.NoError(t, err)
		ch := setting(perZone, value)
		ch.IdempotencyKey = "the same key" // each principal has its own keys
		a, err := f.Change(ctx, c, "prod", ch)
		require.NoError(t, err)
		token, err := f.RevokeToken(ctx, f.admin, spec.Name)
		require.NoError(t, err)
		require.Equal(t, token.ID, f.apply(a.ID).ActorID)

		f.end(a.ID, rack.StatusRolledBack)
		c, err = f.Authenticate(ctx, secret, "")
		f.RecordRefusal(ctx, c, service.Write{Action: rack.ActionParamsSet}, err)
		ids = append(ids, token.ID)
	}

	history, err := f.History(ctx, f.admin, rack.HistoryFilter{Actor: spec.Name}, service.Paging{})
	require.NoError(t, err)
	var recorded []string
	for _, row := range history.Items {
		recorded = append(recorded, row.ActorID)
	}
	require.Equal(t, []string{ids[1], ids[1], ids[0], ids[0]}, recorded, "each change and its rollback")
	refusals := f.audit(rack.AuditFilter{Actor: spec.Name})
	require.Len(t, refusals, 2)
	require.Equal(t, ids, []string{refusals[1].ActorID, refusals[0].ActorID})
	require.Equal(t, "local", f.audit(rack.AuditFilter{Action: rack.ActionTokenRevoke})[0].ActorID)
}

func TestEachKindOfPrincipal(t *testing.T) {
	f := newFixture(t)
	const secret = "a-long-bootstrap-token"
	require.NoError(t, f.Bootstrap(t.Context(), secret))
	bootstrap, err := f.Authenticate(t.Context(), secret, "")
	require.NoError(t, err)
	require.Equal(t, rack.Principal{ID: "bootstrap", Kind: rack.PrincipalBootstrap, Name: "bootstrap", Role: rack.Admin}, bootstrap.Principal)
	require.Equal(t, rack.PrincipalToken, f.caller(service.TokenSpec{Name: "ci-bot", Role: rack.Viewer}).Kind)
	require.Equal(t, rack.PrincipalLocal, service.Local().Kind)
}
