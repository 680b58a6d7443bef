package app

import (
	"io/fs"
	"math"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
)

// LimitMemory makes the collector work harder as the process nears the memory that it may use, unless
// GOMEMLIMIT is set. Otherwise the heap grows to twice what is in use.
func LimitMemory() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	var data syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) != nil {
		data.Cur = math.MaxInt64
	}
	debug.SetMemoryLimit(memoryLimit(data.Cur, os.DirFS("/sys/fs/cgroup")))
}

// memoryLimit is 60% of the smallest of the process's limit on data and its container's on memory.
// The rest is for what the collector does not count, and for the bursts that it is too late for.
func memoryLimit(data uint64, cgroup fs.FS) int64 {
	allowed := data
	for _, file := range []string{"memory.max", "memory/memory.limit_in_bytes"} { // cgroup v2 and v1
		text, _ := fs.ReadFile(cgroup, file) // like "max", a missing file is no number
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			allowed = min(allowed, limit)
		}
	}
	const unlimited = 1 << 60 // each source has a huge number of its own for that
	if allowed >= unlimited {
		return math.MaxInt64
	}
	return int64(allowed / 5 * 3)
}
