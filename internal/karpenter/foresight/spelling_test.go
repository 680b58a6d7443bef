package foresight

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAValueOfAnotherLabelIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ key, value, want string }{
		{"karpenter.k8s.aws/instance-family", "m5.large", "a value of node.kubernetes.io/instance-type"},
		{"karpenter.k8s.aws/instance-family", "m", "a value of karpenter.k8s.aws/instance-category"},
		{"node.kubernetes.io/instance-type", "m5", "a value of karpenter.k8s.aws/instance-family"},
		{"karpenter.k8s.aws/instance-memory", "16Gi", "number of MiB"},
	} {
		in := given(t, requirements(`{"key":"`+c.key+`","operator":"In","values":["`+c.value+`"]}`))
		require.Contains(t, find(t, Advise(in), "pool_matches_nothing").Message, c.want)
	}
}
