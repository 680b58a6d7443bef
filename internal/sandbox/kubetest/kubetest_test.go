package kubetest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMissingProgramsNameTheRemedy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := start("AlwaysAllow")
	require.ErrorContains(t, err, "etcd is not on PATH: run `make test`")
}
