// Share runs a command, such as go test, with one Postgres for all the test processes that it starts.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"

	"github.com/rackd/rackd/internal/postgres/pgtest"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: share COMMAND [ARGUMENT...]")
	}
	server, err := pgtest.Server()
	if err != nil {
		log.Fatalf("finding a Postgres for the tests: %v", err)
	}
	command := exec.Command(os.Args[1], os.Args[2:]...)
	command.Env = append(os.Environ(), pgtest.Variable+"="+server)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	err = command.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		log.Fatal(err)
	}
}
