package rack

// Check is the answer to one question about a rack's reach, permissions or prerequisites.
type Check struct {
	Name    string
	Status  CheckStatus
	Message string
	Remedy  string // what to do about a check that is not ok
}

// CheckStatus is the result of a Check.
type CheckStatus string

// The statuses of a check. What cannot be tried or seen is unknown, never ok.
const (
	CheckOK      CheckStatus = "ok"
	CheckFailed  CheckStatus = "failed"
	CheckUnknown CheckStatus = "unknown"
)
