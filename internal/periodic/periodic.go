// Package periodic runs background passes, so that none can hang or fail unseen.
package periodic

import (
	"context"
	"log/slog"
	"time"
)

// reminder is how often a pass that keeps failing is logged again.
const reminder = time.Minute

// Pass is work that is repeated.
type Pass struct {
	Name    string
	Period  time.Duration
	Timeout time.Duration // of one call of Do
	Do      func(context.Context) error
}

// Run calls Do at once and then each period, until ctx ends. It logs when the pass starts and stops failing.
func (p Pass) Run(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(p.Period)
	defer ticker.Stop()
	var warned time.Time // zero while the pass works
	for {
		bounded, cancel := context.WithTimeout(ctx, p.Timeout)
		err := p.Do(bounded)
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && time.Since(warned) >= reminder:
			log.Warn("upkeep failed, and will be tried again", "pass", p.Name, "error", err)
			warned = time.Now()
		case err == nil && !warned.IsZero():
			log.Info("upkeep works again", "pass", p.Name)
			warned = time.Time{}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
