package karpenter

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/rackd/rackd/internal/params"
)

// sideBySide checks n specs on every core, and returns their faults by index. Specs are begun in
// order, and no more once there are too many faults to list, so the faults that get listed are the
// same in every run.
func sideBySide(n int, check func(c *checker, i int) []fault) [][]fault {
	faults := make([][]fault, n)
	var (
		begun, found atomic.Int64
		panicked     atomic.Value
		checkers     sync.WaitGroup
	)
	for range min(n, runtime.GOMAXPROCS(0)) {
		checkers.Go(func() {
			// A panic must reach the request's own goroutine, or it would end the process.
			defer func() {
				if cause := recover(); cause != nil {
					panicked.Store(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
				}
			}()
			c := checker{passed: map[leaf]bool{}}
			for found.Load() <= params.MaxProblems {
				i := int(begun.Add(1)) - 1
				if i >= n {
					return
				}
				faults[i] = check(&c, i)
				found.Add(int64(len(faults[i])))
			}
		})
	}
	checkers.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(cause)
	}
	return faults
}
