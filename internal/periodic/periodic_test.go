package periodic_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/periodic"
)

func TestAPassThatHangsIsCutOffLoggedAndRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		var log strings.Builder
		recovers := time.Now().Add(90 * time.Second)
		periodic.Pass{Name: "sweep", Period: time.Second, Timeout: 5 * time.Second, Do: func(ctx context.Context) error {
			if time.Now().Before(recovers) {
				<-ctx.Done()
			}
			return ctx.Err()
		}}.Run(ctx, slog.New(slog.NewTextHandler(&log, nil)))

		require.Equal(t, 2, strings.Count(log.String(), `will be tried again" pass=sweep error="context deadline exceeded"`), "once a minute")
		require.Equal(t, 1, strings.Count(log.String(), "works again"))
	})
}
