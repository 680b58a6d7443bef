package foresight

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestCost(t *testing.T) {
	t.Parallel()
	require.Equal(t, rack.Cost{Hourly: new(0.2256), Monthly: new(164.69), PriceRegion: "us-east-1", PriceDate: "2026-01-21"},
		Cost(map[string]int{"t3.small": -3, "m5.large": 3, "z9.huge": 0}))
	require.Equal(t, new(0.0), Cost(nil).Hourly)

	unknown := Cost(map[string]int{"m5.large": 3, "z9.huge": -1})
	require.Nil(t, unknown.Hourly)
	require.Nil(t, unknown.Monthly)
	require.Equal(t, []string{"z9.huge"}, unknown.UnknownTypes)
}

func TestPriceDateIsTheTables(t *testing.T) {
	t.Parallel()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/aws/karpenter-provider-aws").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "pkg/providers/pricing/zz_generated.pricing_aws.go"))
	require.NoError(t, err)
	require.Regexp(t, `generated at `+priceDate+`T\S+ for `+priceRegion, string(source[:2000]))
}
