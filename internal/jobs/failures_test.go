package jobs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestACauseIsGivenOnce(t *testing.T) {
	hit := func(target, message string) setback { return setback{target, rack.Failure{Message: message}} }
	require.Equal(t, "group one is full (the same for three); group two is gone; access denied", joined(merged([]setback{
		hit("one", "group one is full"), hit("two", "group two is gone"), hit("three", "group three is full"),
		hit("four", "access denied"), hit("five", "access denied"),
	})).Message)
}
