package api_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestHistoryTellsWhetherAChangeHeld(t *testing.T) {
	env, r := withRack(t)
	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "UpdateNodegroupConfig"})
	failed := env.Expect(r.Submit(client.SetParamsRequest{Params: racktest.Values(perZone + "=2"), Reason: "launch"}), client.StatusRolledBack)
	require.Equal(t, "access_denied", failed.Error.Code)

	rows := func(query string) []client.HistoryRow {
		return read[client.HistoryList](t, env.Session, "/v1/history?rack=my-rack&param="+perZone+query).Items
	}
	both := rows("")
	require.Len(t, both, 2)
	require.Equal(t, client.HistoryRow{
		Rack: "my-rack", Revision: 2, Param: perZone, New: new("2"), Kind: client.HistoryKindSet, ApplyID: &failed.ID,
		ApplyStatus: new("rolled_back"), ActorID: new("bootstrap"), Actor: "bootstrap", Reason: "launch", Time: both[1].Time,
	}, both[1])
	require.Equal(t, &failed.ID, both[0].ApplyID)
	require.Nil(t, both[0].New)

	require.Equal(t, both[:1], rows("&kind=rollback"))
	require.Equal(t, both[:1], rows("&since="+both[0].Time.Format(time.RFC3339Nano)))
	require.Equal(t, both[1:], rows("&until="+both[1].Time.In(time.FixedZone("", 7200)).Format(time.RFC3339Nano)))
	require.Equal(t, both, rows("&since="+both[1].Time.Format(time.DateOnly)+"&until="+both[0].Time.Format(time.DateOnly)))
}

func TestPagingSkipsAndRepeatsNothingWhileWritesGoOn(t *testing.T) {
	env, r := withRack(t)
	hours := 2
	write := func() {
		hours++
		r.Change(fmt.Sprintf("%s=%dh", timeout, hours))
	}
	for range 3 {
		write()
	}
	before := r.History()
	require.Greater(t, len(before), 4)
	require.Equal(t, before, pages[client.HistoryRow](t, env.Session, "/v1/history?limit=2", write))
}

func TestExportsHoldEveryRowAndKeepTextAsText(t *testing.T) {
	env, r := withRack(t, noWorker())
	const reason = "=SUM(A1), \"quoted\"\nsecond line <é>"
	r.Submit(client.SetParamsRequest{Params: racktest.Values(timeout + "=1h"), Reason: reason})
	want := r.History()

	resp := env.Get("/v1/history?limit=1", "Accept: application/json;q=0.5, Text/CSV")
	require.Equal(t, "text/csv; charset=utf-8", resp.Header.Get("Content-Type"))
	table, err := csv.NewReader(strings.NewReader(resp.Body)).ReadAll()
	require.NoError(t, err)
	require.Len(t, table, 1+len(want))
	require.Equal(t, [][]string{
		{
			"rack", "revision", "param", "old", "new", "kind", "apply_id", "actor", "reason", "time", "on_behalf_of", "apply_status", "actor_id",
			"proposal_id", "approver", "approver_id", "confirmed", "overrode", "restored_revision", "rollout_id",
		},
		{
			"my-rack", "2", timeout, "", "1h", "set", *want[0].ApplyID, "bootstrap", "'" + reason, want[0].Time.Format(time.RFC3339Nano), "", "running", "bootstrap",
			"", "", "", "", "", "", "",
		},
	}, table[:2])

	var got []client.HistoryRow
	for line := range strings.Lines(env.Get("/v1/history", "Accept: application/jsonl").Body) {
		var row client.HistoryRow
		require.NoError(t, json.Unmarshal([]byte(line), &row))
		got = append(got, row)
	}
	require.Equal(t, want, got)

	require.Equal(t, strings.Join(table[0], ",")+"\n", env.Get("/v1/history?rack=none", "Accept: text/csv").Body)
	refused(t, env.Get("/v1/history?kind=edit", "Accept: text/csv"), http.StatusBadRequest, client.CodeBadRequest, "kind")
}

func TestThePastCanBeReadComparedAndRestored(t *testing.T) {
	env, r := withRack(t)
	original := r.Params()
	r.Change(timeout + "=1h")
	r.Change(timeout + "=3h")
	env.AddRack(sandbox.Spec{Name: "twin", Karpenter: true})

	second := read[client.RackParams](t, env.Session, r.Path("/params?revision=2"))
	require.Equal(t, "1h", second.Params[timeout])
	require.Equal(t, second, read[client.RackParams](t, env.Session, r.Path("/params?at="+r.History()[1].Time.Format(time.RFC3339Nano))))
	refused(t, env.Get(r.Path("/params?revision=0")), http.StatusNotFound, client.CodeNotFound, "revisions 1 to 3")

	require.Equal(t, client.Diff{
		From: client.RackRevision{Rack: "my-rack", Revision: 1}, To: client.RackRevision{Rack: "my-rack", Revision: 2},
		Changes: []client.Change{{Param: timeout, New: new("1h")}},
	}, read[client.Diff](t, env.Session, r.Path("/diff?from=1&to=2")))
	require.Equal(t, []client.Change{{Param: timeout, Old: new("3h")}}, read[client.Diff](t, env.Session, r.Path("/diff?other=twin")).Changes)

	fleet := func(query string) []client.FleetValue {
		return pages[client.FleetValue](t, env.Session, "/v1/params/"+timeout+"/racks?limit=1"+query, func() {})
	}
	all := []client.FleetValue{{Rack: "my-rack", Value: "3h", Stored: true}, {Rack: "twin", Value: "2h"}}
	require.Equal(t, all, fleet(""))
	require.Equal(t, all[:1], fleet("&value=3h"))
	require.Equal(t, all[1:], fleet("&value=2h"))
	require.Equal(t, all[1:], fleet("&default=true"))

	env.Expect(racktest.Decode[client.Apply](env.Do(http.MethodPost, r.Path("/revert"), `{"revision": 1}`), http.StatusAccepted), client.StatusSucceeded)
	require.Equal(t, original, r.Params())

	history := r.History()
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, r.Path(""), "").Status)
	require.Equal(t, history, r.History())
}
