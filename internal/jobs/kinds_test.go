package jobs

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachKindOfJobHasAQueueToItself(t *testing.T) {
	t.Parallel()
	kindIn := map[string]string{}
	for _, kind := range new(runner).jobKinds() {
		require.NotEmpty(t, kind.queue, "%s must name its queue", kind.name)
		require.NotContains(t, kindIn, kind.queue, "%s needs a new queue: a worker that does not know it would discard it", kind.name)
		kindIn[kind.queue] = kind.name
	}
	released := map[string]string{"applies": "apply", "checks": "drift_check"}
	require.Subset(t, kindIn, released, "stored jobs must still find their workers")
}
