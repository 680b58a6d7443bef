package rack

import (
	"time"
)

// HistoryKind says how a value came to change.
type HistoryKind string

// The kinds of history row.
const (
	HistoryImport   HistoryKind = "import"
	HistorySet      HistoryKind = "set"
	HistoryRollback HistoryKind = "rollback"
	HistoryRevert   HistoryKind = "revert"
	HistoryVersion  HistoryKind = "version"
)

// HistoryKinds lists every kind of history row.
var HistoryKinds = []HistoryKind{HistoryImport, HistorySet, HistoryRollback, HistoryRevert, HistoryVersion}

// FirstRevision is a rack's revision when it is registered.
const FirstRevision = 1

// HistoryRow is one change of one value. The rows of a revision share everything but their Change.
type HistoryRow struct {
	ID       int64
	RackID   int64 // distinguishes racks that have had the same name
	Rack     string
	Revision int64
	Change
	Kind        HistoryKind
	ApplyID     string // empty for the import at registration
	ApplyStatus Status // where that apply stands now, which shows whether the change held
	ActorID     string // the principal's id; empty if an older release wrote the row
	Actor       string // the principal's name
	OnBehalfOf  string // the user that a delegate token acted for
	Reason      string
	Time        time.Time
	// These are empty in a rollback's row.
	Clearance        Clearance
	Confirmed        []Risk // those of its apply
	RestoredRevision int64  // of a revert
}

// HistoryFilter selects history rows. A zero field selects all.
type HistoryFilter struct {
	Rack         string
	Param        string
	Actor        string // a token's name, or a user that a token acted for
	Kind         HistoryKind
	Since, Until time.Time // both inclusive
}
