package rack

import (
	"regexp"
	"strings"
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
	RackID   int64 // tells apart racks that have had the same name
	Rack     string
	Revision int64
	Change
	Kind        HistoryKind
	ApplyID     string // empty for an import
	ApplyStatus Status // where that apply stands now, which tells whether the change held
	Actor       string // the token's name
	OnBehalfOf  string // the user that a delegate token acted for
	Reason      string
	Time        time.Time
}

// HistoryFilter selects history rows. A zero field selects all.
type HistoryFilter struct {
	Rack         string
	Param        string
	Actor        string // a token's name, or a user that a token acted for
	Kind         HistoryKind
	Since, Until time.Time // both inclusive
}

// ParseSince reads the start of a period: an RFC 3339 time, or a date, which means the first
// instant of that day in UTC. Empty text gives the zero time. The name is for the refusal.
func ParseSince(name, text string) (time.Time, error) {
	return parseTime(name, text, 0)
}

// ParseUntil reads the end of a period, or the moment of a look at the past. It is ParseSince,
// except that a date means the last instant of that day.
func ParseUntil(name, text string) (time.Time, error) {
	return parseTime(name, text, 24*time.Hour-time.Microsecond)
}

var (
	spaceAfterDate = regexp.MustCompile(`^(\d{4}-\d\d-\d\d) `)
	// A plus sign that was not escaped in a URL arrives as a space.
	spaceForPlus = regexp.MustCompile(` (\d\d:\d\d)$`)
)

func parseTime(name, text string, intoDay time.Duration) (time.Time, error) {
	clean := strings.ToUpper(strings.TrimSpace(text))
	if clean == "" {
		return time.Time{}, nil
	}
	clean = spaceForPlus.ReplaceAllString(spaceAfterDate.ReplaceAllString(clean, "${1}T"), "+$1")
	moment, err := time.Parse(time.DateOnly, clean)
	if err == nil {
		moment = moment.Add(intoDay)
	} else if moment, err = time.Parse(time.RFC3339, clean); err != nil {
		return time.Time{}, Errorf(CodeBadRequest,
			"%s must be a date such as 2026-03-01 or an RFC 3339 time with its zone such as 2026-03-01T14:30:00Z, not %.40q", name, text)
	}
	// Nothing was recorded this early, and the zero time must keep meaning "not given".
	if epoch := time.Unix(0, 0); moment.Before(epoch) {
		moment = epoch
	}
	return moment.UTC(), nil
}
