package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestTheClassicRackOfDevHasAGroupToRoll(t *testing.T) {
	specs := sandbox.DevSpecs()
	s := onSandbox(t, specs[slices.IndexFunc(specs, func(spec sandbox.Spec) bool { return spec.Name == "classic-rack" })])

	apply := s.env.Expect(s.Roll(), client.StatusSucceeded)

	require.Len(t, apply.Steps, 1)
	require.Equal(t, s.groupNames()[0], apply.Steps[0].Target)
	require.Empty(t, s.Writes(racktest.Terminate))
	s.requireSound()
}
