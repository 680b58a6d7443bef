package web_test

import (
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestAnImportThatChangesNoValueStillTakesOverParameters(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Convox: "3.25.7", Values: rack.Values{"additional_build_groups_config": `[{"id":0,"type":"c5.large"}]`}})
	conn, err := pgx.Connect(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `UPDATE racks SET unmanaged = '{imds_http_tokens}'`)
	require.NoError(t, err)

	v := signIn(t, env.As(client.RoleOperator))
	requirePage(t, v.get("/"), http.StatusOK, "Convox")
	requirePage(t, v.get("/racks/my-rack"), http.StatusOK, "Owned by Convox", "Additional build", "does not manage 1 parameter")
	requirePage(t, v.get("/racks/my-rack/trim"), http.StatusOK, "my-rack-build-additional-0")
	requirePage(t, v.get("/racks/my-rack/change"), http.StatusOK, "As the cluster has it", "Unmanaged until it is set or imported")
	requirePage(t, v.plan("imds_http_tokens=optional"), http.StatusOK, "unmanaged (as the cluster had it)")

	plan := v.get("/racks/my-rack/import")
	requirePage(t, plan, http.StatusOK, "Review the import", "Managed from then on: imds_http_tokens", "Apply to my-rack")
	requirePage(t, v.post("/racks/my-rack/applies?kind=import", formOf(plan)), http.StatusSeeOther)
	env.Expect(r.Applies()[0], client.StatusSucceeded)
	requirePage(t, v.get("/racks/my-rack/import"), http.StatusOK, "Nothing to do")
	require.Empty(t, r.Writes())
}
