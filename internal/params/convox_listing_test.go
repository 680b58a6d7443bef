package params

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestTagsKeepNameAndRackOnlyForConvox(t *testing.T) {
	t.Parallel()
	s := rack.Settings{Version: NewestVersion}
	var problems []rack.Problem
	s.Values, problems = Initial(s, map[string]string{Tags.Name: "Rack=east, name=a, Name=shop"})
	require.Empty(t, problems)
	require.Equal(t, map[string]string{"name": "a"}, Tags.Of(s.Values))
	require.Equal(t, []string{"Name", "Rack"}, IgnoredTags(s.Values))
	exported, _ := ForConvox(s, Tags.Name)
	require.Equal(t, "Rack=east,name=a,Name=shop", exported.Text)
}

func TestANullIDIsOneThatWasLeftOut(t *testing.T) {
	t.Parallel()
	values, problems := Initial(rack.Settings{Version: NewestVersion}, map[string]string{
		AdditionalNodeGroups.Name: `[{"id": null, "type":"m5.large"}, {"type":"c5.large","id":null}, {"type":"r5.large","id":null,"tags":"a=\"id\":null"}]`,
	})
	require.Empty(t, problems)
	require.Equal(t, `[{"id":0,"type":"m5.large"},{"id":1,"type":"c5.large"},{"id":2,"type":"r5.large","tags":"a=\"id\":null"}]`, values[AdditionalNodeGroups.Name])
}
