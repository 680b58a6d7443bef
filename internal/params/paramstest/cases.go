// Package paramstest gives tests a shared table of parameter changes.
package paramstest

import (
	"bytes"
	_ "embed" // for the cases
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

//go:embed testdata/params.jsonl
var lines []byte

// The values of Case.Expect.
const (
	Accept = "accept"
	Reject = "reject"
	Flag   = "flag"
)

// Case is one change and its right outcome. testdata/README.md describes the fields.
type Case struct {
	Name     string            `json:"-"` // the line number and the first parameter
	Stored   rack.Values       `json:"stored"`
	Set      map[string]string `json:"set"`
	Expect   string            `json:"expect"`
	StoredAs string            `json:"stored_as"`
	Needs    string            `json:"needs"`
	Why      string            `json:"why"`
}

// Before is the rack's settings before the change, at a version that has every parameter.
func (c Case) Before() rack.Settings {
	return rack.Settings{Version: params.PerZoneCountSince, Values: c.Stored}
}

// Invalid reports whether the change must be refused without reading the cloud.
func (c Case) Invalid() bool { return c.Expect == Reject && c.Needs == "" }

// Cases returns a fresh copy of the table.
func Cases(t testing.TB) (cases []Case) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var c Case
		require.NoError(t, json.Unmarshal(line, &c))
		c.Name = fmt.Sprintf("%d %s", len(cases)+1, slices.Sorted(maps.Keys(c.Set))[0])
		cases = append(cases, c)
	}
	return cases
}
