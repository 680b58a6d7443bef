package app

import (
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAShutdownEndsWithin30SecondsEvenIfTheLogHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, log := io.Pipe()
		defer unread.Close()
		signalled, exited := time.Now(), make(chan int, 2)
		go exitAtShutdownLimit(slog.New(slog.NewTextHandler(log, nil)), func(code int) { exited <- code })

		require.Equal(t, 1, <-exited)
		require.Less(t, time.Since(signalled), 30*time.Second)
		require.Greater(t, time.Since(signalled), drainTimeout, "requests get their time")
	})
}
