package karpenter

import "github.com/rackd/rackd/internal/rack"

// settingsOrValues lets the callers that still pass only values move to rack.Settings one by one.
type settingsOrValues interface{ rack.Settings | rack.Values }

func asSettings[S settingsOrValues](given S) rack.Settings {
	if s, ok := any(given).(rack.Settings); ok {
		return s
	}
	values, _ := any(given).(rack.Values)
	return rack.Settings{Values: values}
}
