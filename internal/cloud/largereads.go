package cloud

import (
	"context"
	"sync"
	"time"
)

// MaxLargeReads is how many reads may hold lists of more than one page at once. Those of a large
// cluster take tens of megabytes. Applies are not counted.
const MaxLargeReads = 4

// ErrTooManyLargeReads means that a read would have had to wait too long to be one of those.
var ErrTooManyLargeReads = &Error{Fault: Transient, Op: "wait for memory", Message: "other requests are reading large clusters"}

// largeReads has a place for each read that holds a long list.
type largeReads chan struct{}

// claim returns the function with which one read takes its place. The place is free again when ctx ends.
func (places largeReads) claim(ctx context.Context) func() error {
	return sync.OnceValue(func() error {
		select {
		case places <- struct{}{}:
			context.AfterFunc(ctx, func() { <-places })
			return nil
		case <-ctx.Done():
		case <-time.After(ReadPatience):
		}
		return ErrTooManyLargeReads
	})
}

// beforeNextPage waits until the read that ctx belongs to, if any, may hold a long list.
func beforeNextPage(ctx context.Context) error {
	if r, isRead := ctx.Value(readKey{}).(*read); isRead {
		return r.becomeLarge()
	}
	return nil
}
