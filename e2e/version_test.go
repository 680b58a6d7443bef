package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const elevenOverTen = "desired capacity 11 can't be greater than max size 10"

func (s scene) setVersion(version string) client.Apply {
	return racktest.Decode[client.Apply](s.env.Do(http.MethodPut, s.Path("/version"), `{"version":"`+version+`"}`), http.StatusAccepted)
}

func (s scene) downgradeBlocked() string {
	s.t.Helper()
	writes := len(s.Writes())
	message := s.rolledBack(s.setVersion("3.25.6"), rack.FailureBlocked)
	require.Equal(s.t, "3.25.7", s.Info().Version)
	require.Len(s.t, s.Writes(), writes)
	return message
}

func TestADowngradeWaitsForTheGroupsToBeTrimmed(t *testing.T) {
	s := onSandbox(t, karpenterRack)

	s.Change(perZone(11))
	message := s.downgradeBlocked()
	for _, name := range s.groupNames() {
		require.Contains(t, message, name+": "+elevenOverTen)
	}
	require.Contains(t, message, "to 10 or less")
	require.Equal(t, "11", s.Params()[perZoneParam])

	s.Change(perZone(2))
	require.Contains(t, s.downgradeBlocked(), elevenOverTen)

	s.Change("node_max_unavailable_percentage=100")
	s.env.Expect(s.startTrim(), client.StatusSucceeded)
	downgrade := s.env.Expect(s.setVersion("3.25.6"), client.StatusSucceeded)

	require.Equal(t, inEachZone(1, 2, 10), s.Sizes())
	require.Equal(t, []string{"unsetting " + perZoneParam + " (it was 2): version 3.25.6 does not have it"}, s.env.Notices(downgrade))
	var rows []string
	for _, row := range s.History()[:2] {
		require.EqualValues(t, rack.HistoryVersion, row.Kind)
		rows = append(rows, row.Param)
	}
	require.ElementsMatch(t, []string{"version", perZoneParam}, rows)
	_ = s.Refused(client.CodeInvalid, perZone(2))

	s.env.Expect(s.setVersion("3.25.7"), client.StatusSucceeded)
	require.Equal(t, inEachZone(1, 2, 100), s.Sizes())
	s.requireSound()
}

func TestTwoBuildNodesBlockADowngrade(t *testing.T) {
	const twoOverOne = "desired capacity 2 can't be greater than max size 1"
	t.Parallel()
	t.Run("the build type follows node_type", func(t *testing.T) {
		s := onSandbox(t, sandbox.Spec{Karpenter: true, Build: true, BuildNodes: 2})
		require.Regexp(t, twoOverOne+".*rackctl nodes trim", s.downgradeBlocked())

		s.Change("node_type=t3.medium")
		s.env.Expect(s.setVersion("3.25.6"), client.StatusSucceeded)
		require.Equal(t, rack.Sizes{Max: 1}, s.Sizes()[0])
	})
	t.Run("the build type is set", func(t *testing.T) {
		s := onSandbox(t, sandbox.Spec{Karpenter: true, Build: true, BuildNodes: 2, BuildType: "c5.large"})
		s.Change("node_type=t3.medium")
		require.Regexp(t, twoOverOne+".*rackctl nodes trim", s.downgradeBlocked())

		s.Change("build_node_type=c5.xlarge")
		s.env.Expect(s.setVersion("3.25.6"), client.StatusSucceeded)
		s.requireSound()
	})
}

func TestAnAutoscalerCanTakeARackPastTheOldLimit(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{KarpenterInstalled: true, AuthMode: true})
	require.NoError(t, s.Scale(s.groupNames()[1], 11))

	s.env.Expect(s.setVersion("3.25.6"), client.StatusSucceeded)
	require.Contains(t, s.blocked("karpenter_enabled=true"), elevenOverTen)

	s.env.Expect(s.setVersion("3.25.7"), client.StatusSucceeded)
	s.Change("karpenter_enabled=true")
	message := s.downgradeBlocked()
	require.Contains(t, message, s.groupNames()[1]+": "+elevenOverTen)
	require.NotContains(t, message, s.groupNames()[0])
}
