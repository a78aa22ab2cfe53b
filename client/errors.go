package client

import (
	"errors"
	"slices"

	"github.com/tidemark-kv/tidemark/hlc"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// The reasons for which a call fails. Test for them with [errors.Is]. A call that
// its context ended also matches the context's error.
var (
	// ErrNotFound means that the key has no value. An empty value is a value.
	ErrNotFound = errors.New("key not found")
	// ErrInvalid means that the call is wrong as it stands.
	ErrInvalid = errors.New("invalid request")
	// ErrConditionFailed means that nothing was written. Read again, and decide anew.
	ErrConditionFailed = errors.New("condition failed")
	// ErrConflict means that something that a transaction read has changed, and that
	// nothing was written. [Client.Txn] and [Client.View] run it again by themselves.
	ErrConflict = errors.New("conflict")
	// ErrFenced means that a grant of a lock has ended, and that nothing was written.
	ErrFenced = errors.New("fenced")
	// ErrUnavailable means that nothing was written, and that it is safe to try again.
	ErrUnavailable = errors.New("unavailable")
	// ErrNoSpace means that the cluster's disks are full, and that nothing was written.
	// Reads, deletes, locks and collection go on, and writes resume once there is room.
	ErrNoSpace = errors.New("no space")
	// ErrUnknownOutcome means that the write may or may not have happened. Repeat
	// it only if it had a [RequestID], or if doing it twice is harmless.
	ErrUnknownOutcome = errors.New("outcome unknown")
	// ErrTimestampRefused means that the timestamp is collected, in the past or too far
	// ahead, or that a transaction has taken too long.
	ErrTimestampRefused = errors.New("timestamp refused")
	// ErrBadToken means that a session token was altered, cut short or issued by
	// another cluster. See [Session.Reset].
	ErrBadToken = errors.New("bad session token")
	// ErrWrongCluster means that an endpoint is not of the cluster that answered
	// first. If the other endpoints were out of reach, ErrUnavailable matches too.
	ErrWrongCluster = errors.New("wrong cluster")
	// ErrPermissionDenied means that the credentials do not allow the call.
	ErrPermissionDenied = errors.New("permission denied")
)

var reasons = map[kvpb.Error_Code]error{
	kvpb.Error_INVALID:           ErrInvalid,
	kvpb.Error_CONDITION_FAILED:  ErrConditionFailed,
	kvpb.Error_FENCED:            ErrFenced,
	kvpb.Error_CONFLICT:          ErrConflict,
	kvpb.Error_UNAVAILABLE:       ErrUnavailable,
	kvpb.Error_OUTCOME_UNKNOWN:   ErrUnknownOutcome,
	kvpb.Error_TIMESTAMP_REFUSED: ErrTimestampRefused,
	kvpb.Error_BAD_TOKEN:         ErrBadToken,
	kvpb.Error_WRONG_CLUSTER:     ErrWrongCluster,
	kvpb.Error_PERMISSION_DENIED: ErrPermissionDenied,
	kvpb.Error_NO_SPACE:          ErrNoSpace,
}

// Error is the type of every failure but [ErrNotFound].
type Error struct {
	// Message says what happened.
	Message string
	// Token, after a failed condition, is a session token that covers what it saw.
	Token string
	// Item, if not 0, is the position in an import of the version at fault, from 1.
	Item int
	// Oldest, after a read of collected history, is the oldest time that can be read there.
	Oldest hlc.Timestamp

	reason error   // nil for a fault in a node
	causes []error // what else errors.Is should match
}

func newError(err error, causes ...error) *Error {
	e := kvpb.AsError(err)
	return &Error{Message: e.Message, Token: e.Token, Item: int(e.Item), Oldest: hlc.Timestamp(e.Oldest), reason: reasons[e.Code], causes: slices.DeleteFunc(causes, func(err error) bool { return err == nil })}
}

func invalid(format string, args ...any) error { return newError(kvpb.Invalid(format, args...)) }

func (e *Error) Error() string {
	if e.reason == nil {
		return e.Message
	}
	return e.reason.Error() + ": " + e.Message
}

// Is reports whether target is the reason for e.
func (e *Error) Is(target error) bool { return target == e.reason }

// Unwrap returns what contributed to e, such as the end of a context.
func (e *Error) Unwrap() []error { return e.causes }
