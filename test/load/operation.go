package load

import (
	"context"
	"errors"
	"strconv"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
)

// Perform makes the call, records its outcome, and returns its error. One that no fault
// can excuse leaves the outcome empty.
func Perform(ctx context.Context, c *client.Client, op *check.Operation) (err error) {
	if op.Result, err = call(ctx, c, op); err != nil {
		op.Error = err.Error()
	}
	switch {
	case err == nil:
		op.Outcome = check.Done
	case errors.Is(err, client.ErrConditionFailed):
		op.Outcome = check.ConditionFailed
	case errors.Is(err, client.ErrUnavailable), errors.Is(err, client.ErrFenced) && op.Fence.Token != 0:
		op.Outcome = check.NotDone
	case errors.Is(err, client.ErrUnknownOutcome) && op.Verb != check.Get:
		op.Outcome = check.Unknown
	}
	return err
}

// KindOf returns what an operation counts as, given the error that [Perform] returned.
func KindOf(op check.Operation, failure error) string {
	switch {
	case errors.Is(failure, client.ErrFenced):
		return fencedRefusal
	case op.Outcome != check.Done:
		return string(op.Outcome)
	case op.Fence.Token != 0:
		return FencedWrite
	}
	return string(op.Verb)
}

func call(ctx context.Context, c *client.Client, op *check.Operation) (check.Version, error) {
	options := []client.Option{freshSession()}
	if op.Fence.Token != 0 {
		options = append(options, client.Fenced(client.Fence(op.Fence)))
	}
	switch op.Verb {
	case check.Get:
		return VersionOf(c.Get(ctx, op.Key, options...))
	case check.Delete:
		result, err := c.Delete(ctx, op.Key, options...)
		return check.Version{Value: int64(result.Deleted), Timestamp: result.Timestamp}, err
	case check.Increment:
		result, err := c.Increment(ctx, op.Key, op.ID, options...)
		return check.Version{Value: result.Value, Timestamp: result.Timestamp}, err
	case check.PutIfAbsent:
		options = append(options, client.IfAbsent())
	case check.PutIfVersion:
		options = append(options, client.IfVersion(op.Expected.Timestamp))
	}
	result, err := c.Put(ctx, op.Key, Encode(op.ID), options...)
	return check.Version{Value: op.ID, Timestamp: result.Timestamp}, err
}

// Encode returns a number as a value.
func Encode(value int64) []byte { return strconv.AppendInt(nil, value, 10) }

func decode(value []byte) (int64, error) { return strconv.ParseInt(string(value), 10, 64) }

// VersionOf takes the results of a Get, for which a miss is an answer too.
func VersionOf(item client.Item, err error) (check.Version, error) {
	if errors.Is(err, client.ErrNotFound) {
		return check.Version{}, nil
	}
	if err != nil {
		return check.Version{}, err
	}
	value, err := decode(item.Value)
	return check.Version{Value: value, Timestamp: item.Timestamp}, err
}

// EntryOf returns a version as the checkers take it.
func EntryOf(v client.Version) (entry check.Entry, err error) {
	entry = check.Entry{Key: v.Key, Timestamp: v.Timestamp, Expires: v.Expires}
	if !v.Deleted {
		entry.Value, err = decode(v.Value)
	}
	return entry, err
}
