package service_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		"2026-03-01T14:30:00Z":      "2026-03-01T14:30:00Z",
		" 2026-03-01t14:30:00.5z ":  "2026-03-01T14:30:00.5Z",
		"2026-03-01 14:30:00-05:00": "2026-03-01T19:30:00Z",
		"2026-03-01T14:30:00 02:00": "2026-03-01T12:30:00Z",
		"0001-01-01T00:00:00Z":      "1970-01-01T00:00:00Z",
		"2026-03-01":                "2026-03-01T23:59:59.999999Z",
	} {
		got, err := service.ParseUntil("at", typed)
		require.NoError(t, err, typed)
		require.Equal(t, want, got.Format(time.RFC3339Nano), typed)
	}

	since, err := service.ParseSince("since", "2026-03-01")
	require.NoError(t, err)
	require.Equal(t, time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), since)

	for _, typed := range []string{"yesterday", "03/01/2026", "2026-02-30", "2026-03-01T14:30:00", "2026-03-01 14:30", "\x00"} {
		_, err := service.ParseSince("since", typed)
		require.Equal(t, rack.CodeBadRequest, rack.CodeOf(err), typed)
		require.ErrorContains(t, err, "since must be")
	}
}
