package cloud

import (
	"errors"
	"fmt"
)

// Fault sorts a failed call by our next move.
type Fault int

// The faults.
const (
	// Transient is throttling, a 5xx, a timeout or a lost connection: the call may have taken
	// effect, and is worth repeating as it was.
	Transient Fault = iota
	// Busy means that the target cannot take the call now. It took no effect.
	Busy
	// NotFound means that the target does not exist.
	NotFound
	// SizeConflict is AWS refusing sizes that do not fit the group's others: read again.
	SizeConflict
	// Denied is a refusal of our credentials or permissions.
	Denied
	// Exhausted is a quota.
	Exhausted
	// Refused is any other refusal, which repeating will not change.
	Refused
)

// Error is a failed call. Its text holds no credential and no external id.
type Error struct {
	Fault   Fault
	Op      string // what we were doing, such as "update node group NAME"
	Code    string // the server's name for the error, if it gave one
	Message string // the server's own words
}

func (e *Error) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("%s: %s", e.Op, e.Message)
	}
	return fmt.Sprintf("%s: %s: %s", e.Op, e.Code, e.Message)
}

// Is reports whether err is a failed call with that fault.
func Is(err error, fault Fault) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && failed.Fault == fault
}

// IgnoreMissing treats a target that does not exist as success.
func IgnoreMissing(err error) error {
	if Is(err, NotFound) {
		return nil
	}
	return err
}
