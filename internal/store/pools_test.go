package store_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store/storetest"
)

func withPoolOf(t *testing.T, database string, size int32) *url.URL {
	u, err := url.Parse(database)
	require.NoError(t, err)
	query := u.Query()
	query.Set("pool_max_conns", fmt.Sprint(size))
	u.RawQuery = query.Encode()
	return u
}

func TestThePoolsTogetherKeepToTheSizeThatWasSet(t *testing.T) {
	t.Parallel()
	database := storetest.URL(t)
	for size, reserved := range map[int32]int32{2: 1, 5: 2, 10: 3, 40: 10} {
		s := storetest.Open(t, withPoolOf(t, database, size).String())
		require.Equal(t, reserved, s.JobPool().Config().MaxConns)
		require.Equal(t, size-reserved, s.Pool().Config().MaxConns)
	}
}

func TestAReadThatGetsNoConnectionIsToldWhenToTryAgain(t *testing.T) {
	t.Parallel()
	s := storetest.Open(t, withPoolOf(t, storetest.URL(t), 2).String(), quick)
	conn, err := s.Pool().Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()

	var refusal *rack.Error
	require.ErrorAs(t, errorOf(s.Params(t.Context(), "prod")), &refusal)
	require.Equal(t, rack.CodeUnavailable, refusal.Code)
	require.Positive(t, refusal.RetryAfter)
}

func TestAnOrdinaryUserWithTwoConnectionsMigratesAndFreesLocks(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	server := pgtest.Private(t)
	psql := outsider(t, server.URL("postgres"))
	mustExec(t, psql, `CREATE ROLE ordinary LOGIN PASSWORD 'secret'`)
	mustExec(t, psql, `CREATE DATABASE managed OWNER ordinary`)
	database := withPoolOf(t, server.URL("managed"), 2)
	database.User = url.UserPassword("ordinary", "secret")
	var log logged
	s := storetest.Open(t, database.String(), quick, log.option())
	storetest.AddRack(t, s, "prod", nil)
	succeed(t, s, "prod", rack.Values{"a": "1"})

	proxy := pgtest.NewProxy(t, database.String())
	doomed := storetest.Open(t, proxy.URL, new(logged).option())
	vanished := proxy.VanishAt("COMMIT")
	go func() { _, _ = tryStart(t.Context(), doomed, "prod", rack.Settings{Version: storetest.Version}) }()
	<-vanished

	log.await(t, "ended the database sessions")
	eventually(t, func() error { return lockRack(t.Context(), s, "prod") })
	require.Len(t, readHistory(t, s, rack.HistoryFilter{}), 1)
}
