package app

import (
	"math"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestTheMemoryLimitFollowsTheSmallestCap(t *testing.T) {
	const v1, v2 = "memory/memory.limit_in_bytes", "memory.max"
	for name, c := range map[string]struct {
		data       uint64
		file, text string
		want       int64
	}{
		"no cap":          {math.MaxUint64, v2, "max\n", math.MaxInt64},
		"no cap in v1":    {math.MaxUint64, v1, "9223372036854771712\n", math.MaxInt64},
		"a container":     {math.MaxUint64, v2, "1000\n", 600},
		"a v1 container":  {2000, v1, "1000\n", 600},
		"a limit on data": {500, v2, "1000\n", 300},
	} {
		require.Equal(t, c.want, memoryLimit(c.data, fstest.MapFS{c.file: {Data: []byte(c.text)}}), name)
	}
}
