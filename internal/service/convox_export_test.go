package service_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func TestOnlyAnOperatorExportsARackWithUserData(t *testing.T) {
	f := newFixture(t)
	viewer, operator := f.caller(service.TokenSpec{Name: "reader", Role: rack.Viewer}), f.caller(service.TokenSpec{Name: "writer", Role: rack.Operator})
	_, _, err := f.Export(t.Context(), viewer, "prod", "")
	require.NoError(t, err)

	f.set("karpenter_config", `{"ec2NodeClass":{"userData":"echo s3cret"}}`)
	command, _, err := f.Export(t.Context(), viewer, "prod", "")
	require.Contains(t, requireRefusal(t, rack.CodeForbidden, err).Detail, "role operator")
	require.Empty(t, command)
	command, _, err = f.Export(t.Context(), operator, "prod", "")
	require.NoError(t, err)
	require.Contains(t, command, "echo s3cret")
}
