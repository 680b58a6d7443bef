package api_test

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd"
	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

type route struct {
	*openapi3.Operation
	method, pattern string
}

func (r route) String() string { return r.method + " " + r.pattern }

// role is the least that the document says may call the route. It is empty for an open route.
func (r route) role() rack.Role {
	role, _ := r.Extensions["x-role"].(string)
	return rack.Role(role)
}

// isWrite distinguishes the routes that change something from the POSTs that only answer a question.
func (r route) isWrite() bool {
	return r.method != http.MethodGet && r.role() != rack.Viewer && r.role() != ""
}

// subjects are what the routes' paths name.
type subjects struct {
	client.Apply
	proposal client.Proposal
	rollout  client.Rollout
}

// newSubjects starts an apply, schedules another change, and creates a rollout.
func newSubjects(env *racktest.Env, r *racktest.Rack) subjects {
	later := client.PlanRequest{Params: racktest.Values(timeout + "=3h"), NotBefore: time.Now().Add(time.Hour).Format(time.RFC3339)}
	author := env.Person("author")
	return subjects{r.Set(timeout + "=1h"), r.Via(author).Propose(later), author.RollOut(client.RolloutRequest{Change: client.PlanRequest{Params: later.Params}})}
}

func (r route) send(s *racktest.Session, apply subjects, body string, headers ...string) racktest.Response {
	path := strings.NewReplacer(
		"{rack}", apply.Rack, "proposals/{id}", "proposals/"+apply.proposal.ID, "rollouts/{id}", "rollouts/"+apply.rollout.ID, "{id}", apply.ID,
		"{param}", "node_disk", "{name}", "nobody", "{delivery}", "1",
	).Replace(r.pattern)
	return s.Do(r.method, path, body, headers...)
}

func routes(t *testing.T) []route {
	document, err := openapi3.NewLoader().LoadFromData(rackd.OpenAPI)
	require.NoError(t, err)
	require.NoError(t, document.Validate(t.Context()))
	var all []route
	for _, pattern := range slices.Sorted(maps.Keys(document.Paths.Map())) {
		for method, operation := range document.Paths.Value(pattern).Operations() {
			all = append(all, route{operation, method, pattern})
		}
	}
	return all
}

// The rack has a live apply throughout, so that not even the admin deletes it.
func TestEveryRouteHoldsToItsRoleAndScope(t *testing.T) {
	env, r := withRack(t, noWorker())
	apply := newSubjects(env, r)
	env.AddRack(sandbox.Spec{Name: "staging-1"})
	outsider := env.As(client.RoleAdmin, "staging-*")
	sessions := map[rack.Role]*racktest.Session{}
	for _, role := range rack.Roles {
		sessions[role] = env.As(client.Role(role))
	}

	var open []string
	for _, route := range routes(t) {
		status := func(s *racktest.Session, headers ...string) int { return route.send(s, apply, "", headers...).Status }
		if route.role() == "" {
			open = append(open, route.pattern)
			want := map[string]int{"/v1/logins": http.StatusCreated, "/v1/tokens/exchange": http.StatusUnauthorized}[route.pattern]
			require.Equal(t, cmp.Or(want, http.StatusOK), status(env.WithToken("")), route)
			continue
		}
		require.Contains(t, rack.Roles, route.role(), route)
		require.Equal(t, http.StatusUnauthorized, status(env.WithToken("")), route)
		require.Equal(t, http.StatusUnauthorized, status(env.WithToken("rackd_unknown")), route)
		require.Equal(t, http.StatusForbidden, status(env.Session, "X-Rackd-Actor: auditor"), route)

		for role, session := range sessions {
			got := route.send(session, apply, "")
			require.False(t, role == rack.Auditor && route.isWrite() && role.Includes(route.role()), "an auditor writes nothing")
			require.False(t, role == rack.Auditor && route.method == http.MethodGet && !role.Includes(route.role()), "an auditor reads everything")
			if !role.Includes(route.role()) || role == rack.Operator && strings.HasSuffix(route.pattern, "/withdraw") {
				require.Equal(t, http.StatusForbidden, got.Status, "%s as %s", route, role)
				continue
			}
			require.NotContains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, got.Status, "%s as %s", route, role)
			require.Less(t, got.Status, http.StatusInternalServerError, "%s: %s", route, got.Body)
			if !strings.Contains(route.pattern, "{name}") {
				require.NotEqual(t, http.StatusNotFound, got.Status, "%s: %s", route, got.Body)
			}
		}

		got := route.send(outsider, apply, "")
		if strings.Contains(route.pattern, "{rack}") || strings.Contains(route.pattern, "{id}") {
			require.Equal(t, http.StatusNotFound, got.Status, route)
		} else {
			require.NotContains(t, got.Body, `"`+r.Name()+`"`, route)
			require.NotContains(t, got.Body, apply.ID, route)
		}
	}
	require.Equal(t, []string{"/healthz", "/openapi.yaml", "/readyz", "/v1/logins", "/v1/tokens/exchange"}, open)
}

func TestEveryBodyIsStrictAndEveryRefusedWriteIsAudited(t *testing.T) {
	env, r := withRack(t, noWorker())
	apply := newSubjects(env, r)
	viewer := env.As(client.RoleViewer)
	refusals := func() int {
		return len(read[client.AuditList](t, env.Session, "/v1/audit?outcome=refused&limit=1000").Items)
	}

	for _, route := range routes(t) {
		before, sent := refusals(), 0
		if route.RequestBody != nil {
			refused(t, route.send(env.Session, apply, `{"surprise": 1}`), http.StatusBadRequest, client.CodeBadRequest, `unknown field "surprise"`)
			sent++
		}
		if !route.isWrite() {
			require.Equal(t, before, refusals(), route)
			continue
		}
		refused(t, route.send(viewer, apply, ""), http.StatusForbidden, client.CodeForbidden, "role")
		refused(t, route.send(env.Session, apply, "", "X-Rackd-Actor: auditor"), http.StatusForbidden, client.CodeForbidden, "delegate")
		require.Equal(t, before+sent+2, refusals(), route)
	}
}

func TestUnknownRoutesAndMethods(t *testing.T) {
	env, r := withRack(t, noWorker())
	refused(t, env.Get("/v1/rack"), http.StatusNotFound, client.CodeNotFound, "/openapi.yaml")

	resp := env.Do(http.MethodPost, r.Path("/params"), "{}")
	refused(t, resp, http.StatusMethodNotAllowed, client.CodeMethodNotAllowed, "GET, PATCH")
	require.Equal(t, "GET, PATCH", resp.Header.Get("Allow"))

	require.Equal(t, http.StatusOK, env.WithToken("").Do(http.MethodHead, "/healthz", "").Status)
	require.Equal(t, http.StatusUnauthorized, env.WithToken("").Do(http.MethodHead, "/v1/racks", "").Status)
	require.Equal(t, string(rackd.OpenAPI), env.Get("/openapi.yaml").Body)
}

func TestReadinessFollowsTheDatabase(t *testing.T) {
	env, r := withRack(t, noWorker(), racktest.WithPrivatePostgres())
	require.Equal(t, http.StatusOK, env.Get("/readyz").Status)

	env.Postgres.Stop()
	refused(t, env.Get("/readyz"), http.StatusServiceUnavailable, client.CodeUnavailable, "database")
	refused(t, env.Get(r.Path("/params")), http.StatusServiceUnavailable, client.CodeUnavailable, "database")
	require.Equal(t, http.StatusOK, env.Get("/healthz").Status)
}
