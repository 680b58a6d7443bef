package convox_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestAdditionalGroupsArriveInBase64(t *testing.T) {
	env, r, convox := start(t, racktest.APIOnly)
	const groups = `[{"id":0,"type":"m5.large","label":"batch","dedicated":true}]`
	typed := map[string]string{"additional_node_groups_config": base64.StdEncoding.EncodeToString([]byte(groups))}
	require.Equal(t, http.StatusAccepted, convox.set(typed).Status)
	require.JSONEq(t, groups, r.Params()["additional_node_groups_config"])

	env.AddRack(sandbox.Spec{Name: "prod", Convox: "3.25.7"})
	convox.rack = "default/prod"
	require.Contains(t, failure(convox.set(typed), http.StatusConflict), "only Convox may")
}
