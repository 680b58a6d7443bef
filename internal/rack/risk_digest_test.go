package rack_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

var poolRemoval = rack.Risk{Code: "removes_pool", Resource: "NodePool/batch", Message: "removes batch"}

func increase(from, to int) rack.Risk { return rack.Risk{Code: "node_increase", From: from, To: to} }

func TestDigestCoversAllButNewAndLargerRisks(t *testing.T) {
	digest := rack.DigestOf([]rack.Risk{increase(3, 300), poolRemoval, increase(200, 300)})
	require.NoError(t, digest.Check())
	require.Equal(t, digest, rack.DigestOf([]rack.Risk{poolRemoval, increase(3, 300)}))
	require.EqualValues(t, "r1.SzIZdw-0Q3QA8mlVAo0_9GWpAmSYhgQ", digest, "queued applies store this form")

	reworded := poolRemoval
	reworded.Message = "drains batch"
	require.Empty(t, digest.Uncovered([]rack.Risk{reworded, increase(3, 300), increase(4, 300), increase(103, 400)}))

	uncovered := []rack.Risk{increase(2, 300), {Code: "removes_pool", Resource: "NodePool/gpu"}, {Code: "overwrites_edit", Resource: "NodePool/batch"}}
	require.Equal(t, uncovered, digest.Uncovered(append([]rack.Risk{poolRemoval}, uncovered...)))

	none := rack.DigestOf(nil)
	require.NoError(t, none.Check())
	require.Equal(t, uncovered, none.Uncovered(uncovered))
}

func TestAlteredDigestIsRefusedAndCoversNothing(t *testing.T) {
	risks := []rack.Risk{increase(3, 300), poolRemoval}
	digest := rack.DigestOf(risks)
	altered := []rack.RiskDigest{"true", digest + "A", " " + digest, "r2" + digest[2:]}
	for i := range len(digest) {
		altered = append(altered, digest[:i])
		if digest[i] != 'A' {
			altered = append(altered, digest[:i]+"A"+digest[i+1:])
		}
	}
	for _, text := range altered {
		require.Error(t, text.Check(), text)
		require.Equal(t, risks, text.Uncovered(risks), text)
	}
}

func TestDigestIsBounded(t *testing.T) {
	risks := make([]rack.Risk, 5000)
	for i := range risks {
		risks[i] = rack.Risk{Code: "overwrites_edit", Resource: strconv.Itoa(i)}
	}
	require.Empty(t, rack.DigestOf(risks[:2000]).Uncovered(risks[:2000]))
	longest := rack.DigestOf(risks)
	require.NoError(t, longest.Check())
	require.LessOrEqual(t, len(longest), rack.MaxRiskDigest)
	require.NotEmpty(t, longest.Uncovered(risks))
}
