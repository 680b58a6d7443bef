package karpenter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/params/paramstest"
)

func TestCases(t *testing.T) {
	t.Parallel()
	for _, c := range paramstest.Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			after, problems := params.Set(c.Before(), c.Set)
			problems = append(problems, Validate(current(c.Stored), current(after))...)
			if c.Invalid() {
				require.NotEmpty(t, problems, c.Why)
				for _, problem := range problems {
					require.Contains(t, problem.Message, problem.Param)
				}
				return
			}
			require.Empty(t, problems, c.Why)
			for name := range c.Set {
				if c.StoredAs != "" {
					require.Equal(t, c.StoredAs, after[name])
				}
			}
			requireAdoptsItself(t, after)
		})
	}
}
