// Command rackctl is the command line of rackd.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // the calendar needs zones on machines that have none

	"github.com/rackd/rackd/internal/ctl"
)

// version is set by the linker.
var version string

func main() {
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	os.Exit(ctl.Run(ctx, cmp.Or(version, "(devel)"), os.Args[1:]))
}
