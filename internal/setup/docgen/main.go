// Command docgen writes the page of permissions, to the file that its argument names.
package main

import (
	"log"
	"os"

	"github.com/rackd/rackd/internal/setup"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: docgen FILE")
	}
	text, err := setup.Page()
	if err == nil {
		err = os.WriteFile(os.Args[1], []byte(text), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
