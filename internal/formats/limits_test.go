package formats

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADenseDocumentIsRefusedBeforeItsTreeIsBuilt(t *testing.T) {
	const size, mostAllocated = 1 << 20, 30 << 20
	fill := func(piece string) string { return strings.Repeat(piece, size/len(piece)) }
	readYAML := func(text string) *Error {
		_, err := ParseYAML(text)
		return err
	}
	readJSON := func(text string) *Error {
		_, err := ParseJSON(text)
		return err
	}
	for _, c := range []struct {
		read func(string) *Error
		text string
	}{
		{readYAML, "a: [" + fill("1,") + "]"},
		{readYAML, "{" + fill("a,") + "}"},
		{readYAML, fill("-\n")},
		{readYAML, fill("-\u0085")},
		{readYAML, fill("?\n")},
		{readYAML, "a: &a [" + strings.Repeat("1,", 1000) + "]\nb: [" + strings.Repeat("*a,", 400) + "]"},
		{readJSON, "[" + fill("1,") + "1]"},
		{readJSON, "[" + fill("[],") + "1]"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := c.read(c.text)
		runtime.ReadMemStats(&after)
		require.NotNil(t, err, "%.20q", c.text)
		require.Contains(t, err.Cause, "too many values", "%.20q", c.text)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(mostAllocated), "%.20q", c.text)
	}
}

func TestThousandsOfManifestsAreRead(t *testing.T) {
	t.Parallel()
	const pool = `---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general-purpose
spec:
  template:
    spec:
      requirements:
        - key: karpenter.k8s.aws/instance-family
          operator: In
          values: [m6i, m7i]
      expireAfter: 720h
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
`
	const count = 750 << 10 / len(pool)
	documents, err := ParseYAML(strings.Repeat(pool, count))
	require.Nil(t, err)
	require.Len(t, documents, count)
}

func TestOnlyTheOuterLevelsOfARequestAreLimited(t *testing.T) {
	t.Parallel()
	list := func(n int) string { return "[" + strings.Repeat("1,", n-1) + "1]" }
	object := func(n int) string { return "{" + strings.Repeat(`"a":1,`, n-1) + `"a":1}` }
	for _, entries := range []func(int) string{list, object} {
		for format, limited := range map[string]bool{`{"a":%s}`: true, `{"a":{"b":%s}}`: true, `{"a":{"b":{"c":%s}}}`: false} {
			require.Nil(t, CheckJSON(fmt.Sprintf(format, entries(maxOuterEntries))))
			err := CheckJSON(fmt.Sprintf(format, entries(maxOuterEntries+1)))
			require.Equal(t, limited, err != nil && err.TooLarge, format)
		}
	}
}
