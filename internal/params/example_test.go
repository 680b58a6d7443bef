package params_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func TestEveryExampleIsValidCanonicalAndNotTheDefault(t *testing.T) {
	t.Parallel()
	defaults := params.Effective(nil)
	for _, info := range params.Catalogue() {
		require.NotEmpty(t, info.Example, info.Name)
		require.NotEqual(t, defaults[info.Name], info.Example, info.Name)

		prepared := rack.Settings{Version: params.PerZoneCountSince, Values: rack.Values{
			params.AuthMode.Name: "true", params.BlockSchedule.Name: "@daily", params.BlockDuration.Name: "1h",
		}}
		values, problems := params.Initial(prepared, map[string]string{info.Name: info.Example})
		require.Empty(t, problems, info.Name)
		require.Equal(t, info.Example, values[info.Name], info.Name)
	}
}
