package rack

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Code names a kind of refusal. Clients branch on it, so a released code never changes.
type Code string

// The codes of refused requests.
const (
	CodeBadRequest           Code = "bad_request"
	CodeUnauthorized         Code = "unauthorized"
	CodeForbidden            Code = "forbidden"
	CodeNotFound             Code = "not_found"
	CodeGone                 Code = "gone"
	CodeConflict             Code = "conflict"
	CodeConfirmationRequired Code = "confirmation_required"
	CodeApprovalRequired     Code = "approval_required"
	CodeFrozen               Code = "frozen"
	CodeBlocked              Code = "blocked"
	CodePreconditionFailed   Code = "precondition_failed"
	CodeTooLarge             Code = "too_large"
	CodeInvalid              Code = "invalid"
	CodeIdempotencyMismatch  Code = "idempotency_key_reused"
	CodeQueueFull            Code = "queue_full"
	CodeRateLimited          Code = "rate_limited"
	CodeCloudError           Code = "cloud_error"
	CodeUnavailable          Code = "unavailable"
	CodeInternal             Code = "internal"
)

// Error is a refusal whose text is fit to show to the caller.
type Error struct {
	Code       Code
	Detail     string
	Problems   []Problem     // with CodeInvalid
	Risks      []Risk        // with CodeConfirmationRequired
	Blockers   []Finding     // with CodeBlocked
	RetryAfter time.Duration // with CodeQueueFull, CodeRateLimited and CodeUnavailable
	busy       bool
}

func (e *Error) Error() string { return e.Detail }

// Problem is one thing wrong with a request's values.
type Problem struct {
	Param   string
	Path    string // within a JSON value, such as "[0].requirements[1].operator"
	Message string // a whole sentence that names the parameter
}

// Errorf makes a refusal.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Busy makes the refusal for a request that the server has no room for now. Its code is CodeUnavailable,
// which every released client takes as a reason to try again. RetryAfter is a second, and may be raised.
func Busy(format string, args ...any) *Error {
	refusal := Errorf(CodeUnavailable, format, args...)
	refusal.RetryAfter, refusal.busy = time.Second, true
	return refusal
}

// IsBusy reports whether the refusal in err's chain was made by Busy, and so means load and not an outage.
func IsBusy(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.busy
}

// Invalid makes the refusal that lists problems.
func Invalid(problems ...Problem) *Error {
	messages := make([]string, len(problems))
	for i, problem := range problems {
		messages[i] = problem.Message
	}
	return &Error{Code: CodeInvalid, Detail: strings.Join(messages, "; "), Problems: problems}
}

// CodeOf is the code of the refusal in err's chain, or CodeInternal.
func CodeOf(err error) Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return CodeInternal
}
