package storetest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/migrations"
)

// URL creates a database that has the current schema, and is dropped when the test ends.
var URL = pgtest.Template(templateName(), func(ctx context.Context, url string) error {
	s, err := store.Open(ctx, url)
	if err == nil {
		s.Close()
	}
	return err
})

// templateName changes with the migrations, since a server may outlive an edit of them.
func templateName() string {
	digest := sha256.New()
	names, _ := fs.Glob(migrations.Files, "*") // embedded files, which cannot fail
	for _, name := range names {
		text, _ := fs.ReadFile(migrations.Files, name)
		digest.Write(text)
	}
	return fmt.Sprintf("rackd_template_%.8x", digest.Sum(nil))
}
