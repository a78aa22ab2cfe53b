package main

import (
	"errors"
	"fmt"

	"github.com/tidemark-kv/tidemark/client"
)

// usageError is a mistake in the command line or the input.
type usageError struct{ error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (usageError) Is(target error) bool { return target == client.ErrInvalid }

// hinted is an error with advice, which is printed as it is, on lines of its own.
type hinted struct {
	error
	hint string
}

func (h *hinted) Unwrap() error { return h.error }

// withHint adds advice to err, above any that it has.
func withHint(err error, format string, args ...any) error {
	hint := fmt.Sprintf(format, args...)
	if inner, ok := errors.AsType[*hinted](err); ok {
		hint += "\n" + inner.hint
	}
	return &hinted{err, hint}
}

// missError is a key that has no value, with the token of the read that saw so.
type missError struct{ key, token string }

func (m missError) Error() string { return "key not found: " + quote(m.key) }
func (missError) Unwrap() error   { return client.ErrNotFound }

// exitStatus is that of another program, which has said why.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// tokenOf returns the session token of a miss or a failed condition.
func tokenOf(err error) string {
	if miss, ok := errors.AsType[missError](err); ok {
		return miss.token
	}
	if failure, ok := errors.AsType[*client.Error](err); ok {
		return failure.Token
	}
	return ""
}

// classify returns the code of err in JSON, and its exit code.
func classify(err error) (code string, exit int) {
	for _, class := range []struct {
		reason error
		code   string
		exit   int
	}{
		{client.ErrUnknownOutcome, "outcome_unknown", 6},
		{client.ErrInvalid, "invalid", 2},
		{client.ErrBadToken, "bad_token", 2},
		{client.ErrNotFound, "not_found", 3},
		{client.ErrConditionFailed, "condition_failed", 4},
		{client.ErrConflict, "conflict", 4},
		{client.ErrFenced, "fenced", 4},
		{client.ErrUnavailable, "unavailable", 5},
		{client.ErrNoSpace, "no_space", 5},
		{client.ErrTimestampRefused, "timestamp_refused", 7},
		{client.ErrWrongCluster, "wrong_cluster", 1},
		{client.ErrPermissionDenied, "permission_denied", 1},
	} {
		if errors.Is(err, class.reason) {
			return class.code, class.exit
		}
	}
	return "other", 1
}

// report prints err, and returns its exit code.
func (a *app) report(err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if errors.Is(err, client.ErrNoSpace) {
		err = withHint(err, "`kvctl status` shows which nodes are full. A deleted key takes space until its history goes:\n  kvctl del PREFIX --prefix\n  kvctl gc --before now")
	}
	code, exit := classify(err)
	message := printable(err.Error())
	if h, ok := errors.AsType[*hinted](err); ok {
		message += "\n" + h.hint
	}
	type detail struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	a.diagnose(struct {
		Error detail `json:"error"`
		Token string `json:"token,omitempty"`
	}{detail{code, message}, tokenOf(err)}, "kvctl: "+message)
	return exit
}
