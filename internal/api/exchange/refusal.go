package exchange

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/rackd/rackd/internal/rack"
)

// CodeMethodNotAllowed is the one refusal that only HTTP has.
const CodeMethodNotAllowed rack.Code = "method_not_allowed"

// statusClientGone is the customary status for a request whose client did not wait. Only the log sees it.
const statusClientGone = 499

var statuses = map[rack.Code]int{
	rack.CodeBadRequest:           http.StatusBadRequest,
	rack.CodeUnauthorized:         http.StatusUnauthorized,
	rack.CodeForbidden:            http.StatusForbidden,
	rack.CodeNotFound:             http.StatusNotFound,
	CodeMethodNotAllowed:          http.StatusMethodNotAllowed,
	rack.CodeGone:                 http.StatusGone,
	rack.CodeConflict:             http.StatusConflict,
	rack.CodeConfirmationRequired: http.StatusConflict,
	rack.CodeApprovalRequired:     http.StatusConflict,
	rack.CodeFrozen:               http.StatusConflict,
	rack.CodeBlocked:              http.StatusConflict,
	rack.CodePreconditionFailed:   http.StatusPreconditionFailed,
	rack.CodeTooLarge:             http.StatusRequestEntityTooLarge,
	rack.CodeInvalid:              http.StatusUnprocessableEntity,
	rack.CodeIdempotencyMismatch:  http.StatusUnprocessableEntity,
	rack.CodeQueueFull:            http.StatusTooManyRequests,
	rack.CodeRateLimited:          http.StatusTooManyRequests,
	rack.CodeCloudError:           http.StatusBadGateway,
	rack.CodeUnavailable:          http.StatusServiceUnavailable,
}

// Refusal gives what the caller may see of err and its status, and sets Retry-After. The cause
// of a failure of ours goes to the log line alone.
//
// If the response has already begun, Refusal does not return: it breaks the connection, so that
// what was sent cannot be taken for the whole.
func Refusal(w http.ResponseWriter, r *http.Request, err error) (*rack.Error, int) {
	ctx := r.Context()
	rec := recordOf(ctx)
	refusal, _ := errors.AsType[*rack.Error](err)
	status, known := statuses[rack.CodeOf(err)]
	switch {
	case !known && errors.Is(ctx.Err(), context.Canceled):
		refusal, status = rack.Errorf(rack.CodeUnavailable, "the request was abandoned"), statusClientGone
	case !known:
		refusal = rack.Errorf(rack.CodeInternal, "rackd failed unexpectedly; its log has the cause under request id %s", rec.id)
		status = http.StatusInternalServerError
	}
	Note(ctx, "code", string(refusal.Code))
	if status >= statusClientGone {
		Note(ctx, "error", err.Error())
		rec.failed = status != statusClientGone && !rack.IsBusy(err)
	}
	if rec.writer != nil && rec.writer.Status() != 0 {
		panic(http.ErrAbortHandler)
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	}
	return refusal, status
}
