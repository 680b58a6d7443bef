package sandbox_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

func control(t *testing.T, s *sandbox.Sandbox, route, body string, status int) string {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, s.URL()+"/_sandbox/"+path, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, status, response.StatusCode, "%s %s: %s", route, body, answer)
	return string(answer)
}

func TestTheControlAPIDrivesTheSandbox(t *testing.T) {
	t.Parallel()
	s := sandboxtest.Start(t, sandbox.Options{})
	ok := func(route, body string) string { return control(t, s, route, body, http.StatusOK) }
	require.Contains(t, ok("POST clusters", `{"name":"my-rack","zones":1,"external_id":"id-1"}`), `:role/rackd-my-rack"`)
	ok("PATCH clusters/my-rack/groups/"+firstGroup, `{"desired":4}`)
	require.Eventually(t, func() bool { return len(s.Cluster("my-rack").Nodes("")) == 4 }, patience, glance)
	require.Contains(t, ok("GET clusters", ""), `"nodes":4`)

	ok("PATCH timing", `{"join":"1m"}`)
	ok("PATCH timing", `{"update":"1h"}`)
	require.Equal(t, sandbox.Timing{Join: time.Minute, Update: time.Hour}, s.Timing())
	require.Contains(t, ok("GET timing", ""), `"join":"1m0s"`)

	conn := connect(s, s.Cluster("my-rack"))
	ok("POST faults", `{"kind":"busy","cluster":"my-rack"}`)
	require.JSONEq(t, `{"items":[{"id":1,"kind":"busy","cluster":"my-rack"}]}`, ok("GET faults", ""))
	require.True(t, cloud.Is(conn.AWS.DeleteGroup(t.Context(), firstGroup), cloud.Busy))
	control(t, s, "DELETE faults/1", "", http.StatusNoContent)
	require.NoError(t, conn.AWS.DeleteGroup(t.Context(), firstGroup))

	require.Contains(t, ok("GET writes?cluster=my-rack", ""), "ResourceInUseException")
	require.NotContains(t, ok("GET writes?after=1", ""), "ResourceInUseException")
	require.Contains(t, ok("GET calls", ""), `"eks:DeleteNodegroup":2`)
	control(t, s, "DELETE writes", "", http.StatusNoContent)
	require.JSONEq(t, `{"items":[]}`, ok("GET writes", ""))
}

func TestTheControlAPINamesMistakes(t *testing.T) {
	t.Parallel()
	s, c, _ := myRack(t, sandbox.Options{})
	before := c.Groups()
	for _, mistake := range []struct {
		route, body string
		status      int
		text        string
	}{
		{"POST clusters", `{`, 400, "JSON object"},
		{"POST clusters", `{"title":"a"}`, 400, "title"},
		{"POST clusters", `{"name":"a/b"}`, 400, "name must be"},
		{"POST clusters", `{"name":"my-rack"}`, 400, "already exists"},
		{"POST clusters", `{"name":"a","zones":4}`, 400, "zones must be from 1 to 3"},
		{"POST clusters", `{"name":"a","desired":100000}`, 400, "greater than max size 100"},
		{"POST clusters", `{"name":"a","instance_type":"t9.huge"}`, 400, "t9.huge"},
		{"POST faults", `{"kind":"flood"}`, 400, "vcpu_quota"},
		{"POST faults", `{"kind":"busy","probability":2}`, 400, "from 0 to 1"},
		{"POST faults", `{"kind":"busy","cluster":"a"}`, 404, "not found"},
		{"DELETE faults/9", ``, 404, "not found"},
		{"PATCH timing", `{"update":"1s","join":"soon"}`, 400, "not a duration"},
		{"PATCH clusters/my-rack/groups/absent", `{}`, 404, "absent"},
		{"PATCH clusters/my-rack/groups/" + firstGroup, `{"desired":0}`, 400, "Minimum capacity 1"},
		{"GET writes?after=x", ``, 400, "after must be"},
	} {
		require.Contains(t, control(t, s, mistake.route, mistake.body, mistake.status), mistake.text)
	}
	require.Len(t, s.Clusters(), 1)
	require.Equal(t, before, c.Groups())
	require.Zero(t, s.Timing())
}
