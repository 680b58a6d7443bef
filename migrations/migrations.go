// Package migrations holds rackd's database schema as goose migrations. A released one is never edited.
//
// Each migration stops the replicas of earlier releases from changing anything. So a release that adds a
// parameter, a step, a stored field or a gate needs one, even if it is empty. A migration that creates a
// table also runs CALL guard_table('NAME').
package migrations

import (
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

// Files are the migrations.
//
//go:embed *.sql
var Files embed.FS

// Latest is the version of the last migration.
func Latest() (int64, error) {
	files, err := fs.ReadDir(Files, ".")
	if err != nil {
		return 0, fmt.Errorf("list migrations: %w", err)
	}
	return goose.NumericComponent(files[len(files)-1].Name())
}
