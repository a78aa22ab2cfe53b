package kvpb

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Errorf returns an error with the given code.
func Errorf(code Error_Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns an INVALID error.
func Invalid(format string, args ...any) *Error { return Errorf(Error_INVALID, format, args...) }

// Unavailable returns an UNAVAILABLE error.
func Unavailable(format string, args ...any) *Error {
	return Errorf(Error_UNAVAILABLE, format, args...)
}

func (e *Error) Error() string { return e.GetMessage() }

// Err returns e as an error, which is nil if e is.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return e
}

// Retryable reports whether the same request may yet succeed.
func (e *Error) Retryable() bool {
	return e.Code == Error_UNAVAILABLE || e.Code == Error_OUTCOME_UNKNOWN
}

var grpcCodes = map[Error_Code]codes.Code{
	Error_INTERNAL:          codes.Internal,
	Error_INVALID:           codes.InvalidArgument,
	Error_CONDITION_FAILED:  codes.FailedPrecondition,
	Error_UNAVAILABLE:       codes.Unavailable,
	Error_OUTCOME_UNKNOWN:   codes.Unknown,
	Error_TIMESTAMP_REFUSED: codes.OutOfRange,
	Error_BAD_TOKEN:         codes.InvalidArgument,
	Error_WRONG_CLUSTER:     codes.FailedPrecondition,
	Error_FENCED:            codes.FailedPrecondition,
	Error_CONFLICT:          codes.Aborted,
	Error_PERMISSION_DENIED: codes.PermissionDenied,
	Error_NO_SPACE:          codes.ResourceExhausted,
}

// GRPCStatus lets a handler return e as it is.
func (e *Error) GRPCStatus() *status.Status {
	s := status.New(grpcCodes[e.Code], e.Message)
	if detailed, err := s.WithDetails(e); err == nil {
		return detailed
	}
	return s
}

// FromStatus returns the Error that err is, wraps or carries in its gRPC status.
func FromStatus(err error) (*Error, bool) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e, true
	}
	for _, detail := range status.Convert(err).Details() {
		if e, ok := detail.(*Error); ok {
			return e, true
		}
	}
	return nil, false
}

// AsError returns err as an Error, or nil for nil. A unary call that the
// transport failed is UNAVAILABLE, so make such calls only if they can be repeated.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := FromStatus(err); ok {
		return e
	}
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return Unavailable("%s", Describe(err))
	}
	return Errorf(Error_INTERNAL, "%s", Describe(err))
}

// Describe returns err's message without gRPC's preamble.
func Describe(err error) string { return status.Convert(err).Message() }
