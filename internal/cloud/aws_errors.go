package cloud

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// expiredCodes say that credentials ran out sooner than they promised. Fresh ones will work.
var expiredCodes = []string{"ExpiredToken", "ExpiredTokenException", "RequestExpired"}

var faultByCode = map[string]Fault{
	"ResourceInUseException":                      Busy,
	"ConcurrentModificationException":             Busy,
	"ScalingActivityInProgress":                   Busy,
	"ResourceContention":                          Busy,
	"QueueDeletedRecently":                        Busy,
	"AWS.SimpleQueueService.QueueDeletedRecently": Busy,
	"QueueDoesNotExist":                           NotFound,
	"AWS.SimpleQueueService.NonExistentQueue":     NotFound,
	"NoSuchResourceException":                     NotFound,
	"AccessDenied":                                Denied,
	"AccessDeniedException":                       Denied,
	"AuthFailure":                                 Denied,
	"UnauthorizedOperation":                       Denied,
	"UnrecognizedClientException":                 Denied,
	"InvalidSignatureException":                   Denied,
	"RequestTimeout":                              Transient,
	"InternalException":                           Transient,
	"RequestTimeoutException":                     Transient,
	// rackd reads before it creates, so this is EC2's reads lagging behind its writes.
	"InvalidLaunchTemplateName.AlreadyExistsException": Transient,
	// The SDK takes this for throttling, but from EventBridge it is the quota of rules.
	"LimitExceededException": Exhausted,
}

// faultByValidation sorts Auto Scaling's ValidationError, whose causes only the message tells apart.
var faultByValidation = map[string]Fault{
	"Instance Id not found":               NotFound,
	"AutoScalingGroup name not found":     NotFound,
	"violate group's min size constraint": SizeConflict,
	"is below min value":                  SizeConflict,
	"is above max value":                  SizeConflict,
}

// failed turns the SDK's error, if there is one, into an *Error.
func (a *awsClient) failed(op string, err error) error {
	if err == nil {
		return nil
	}
	if sorted, ok := errors.AsType[*Error](err); ok {
		return sorted // assuming the role failed, which says more than the call that needed it
	}
	failure := &Error{Fault: Transient, Op: op, Message: err.Error()}
	if _, ok := errors.AsType[smithy.InvalidParamsError](err); ok {
		failure.Fault = Refused
	} else if _, ok := errors.AsType[*smithy.SerializationError](err); ok {
		failure.Fault = Refused
	} else if answer, ok := errors.AsType[smithy.APIError](err); ok {
		failure.Code = answer.ErrorCode()
		// After its first line, a refused signature quotes the request, session token and all.
		failure.Message, _, _ = strings.Cut(answer.ErrorMessage(), "\n")
		failure.Fault = faultOfAnswer(failure.Code, failure.Message, statusOf(err))
		if a.role != nil && slices.Contains(expiredCodes, failure.Code) {
			a.role.Invalidate()
		}
	}
	if a.access.ExternalID != "" {
		failure.Message = strings.ReplaceAll(failure.Message, a.access.ExternalID, "[external id]")
	}
	return failure
}

func faultOfAnswer(code, message string, status int) Fault {
	if fault, ok := faultByCode[code]; ok {
		return fault
	}
	for text, fault := range faultByValidation {
		if code == "ValidationError" && strings.Contains(message, text) {
			return fault
		}
	}
	switch {
	case throttling(code, status), status >= http.StatusInternalServerError, slices.Contains(expiredCodes, code):
		return Transient
	case status == http.StatusUnauthorized, status == http.StatusForbidden, strings.Contains(message, "not authorized to"):
		return Denied
	case strings.Contains(code, "NotFound"):
		return NotFound
	case strings.Contains(code, "LimitExceeded"):
		return Exhausted
	case code == "InvalidParameterException" && strings.Contains(message, "can't be greater than"):
		return SizeConflict
	}
	return Refused
}

func statusOf(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

func throttled(err error) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	return ok && throttling(answer.ErrorCode(), statusOf(err))
}

func throttling(code string, status int) bool {
	_, known := retry.DefaultThrottleErrorCodes[code]
	return known && faultByCode[code] != Exhausted || status == http.StatusTooManyRequests
}
