package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

type verb string

const (
	get          verb = "get"
	put          verb = "put"
	putIfAbsent  verb = "put if absent"
	putIfVersion verb = "put if version"
	del          verb = "delete"
	incr         verb = "increment"
)

type outcome string

const (
	done            outcome = "done"
	conditionFailed outcome = "condition failed"
	notDone         outcome = "not done"
	unknown         outcome = "unknown"
)

// absent stands for no value. All real values are positive numbers.
const absent int64 = 0

// version is what a key held.
type version struct {
	value int64
	ts    hlc.Timestamp
}

// operation is one call, with what came of it.
type operation struct {
	verb verb
	key  string
	// id is what a put writes and an increment adds. No two operations share one,
	// so each stored version names its writer.
	id int64
	// expected is the condition of putIfVersion.
	expected version

	start, end time.Duration // since the traffic began
	outcome    outcome
	// result is what a get found or a write left. For a deletion, its value is the
	// number of keys that had one.
	result version
	err    error
}

func (op operation) String() string {
	return fmt.Sprintf("[%v, %v] %s %s (id %d, expecting %d): %s, %d at %v, error %v",
		op.start, op.end, op.verb, op.key, op.id, op.expected.value, op.outcome, op.result.value, op.result.ts, op.err)
}

// perform makes the call, and records its outcome. It returns only the errors that
// no fault can excuse.
func (op *operation) perform(ctx context.Context, c *client.Client) error {
	switch op.result, op.err = op.call(ctx, c); {
	case op.err == nil:
		op.outcome = done
	case errors.Is(op.err, client.ErrConditionFailed):
		op.outcome = conditionFailed
	case errors.Is(op.err, client.ErrUnavailable):
		op.outcome = notDone
	case errors.Is(op.err, client.ErrUnknownOutcome) && op.verb != get:
		op.outcome = unknown
	default:
		return op.err
	}
	return nil
}

func (op *operation) call(ctx context.Context, c *client.Client) (version, error) {
	options := []client.Option{freshSession()}
	switch op.verb {
	case get:
		return versionOf(c.Get(ctx, op.key, options...))
	case del:
		result, err := c.Delete(ctx, op.key, options...)
		return version{int64(result.Deleted), result.Timestamp}, err
	case incr:
		result, err := c.Increment(ctx, op.key, op.id, options...)
		return version{result.Value, result.Timestamp}, err
	case putIfAbsent:
		options = append(options, client.IfAbsent())
	case putIfVersion:
		options = append(options, client.IfVersion(op.expected.ts))
	}
	result, err := c.Put(ctx, op.key, encode(op.id), options...)
	return version{op.id, result.Timestamp}, err
}

func encode(value int64) []byte { return strconv.AppendInt(nil, value, 10) }

func decode(value []byte) (int64, error) { return strconv.ParseInt(string(value), 10, 64) }

// versionOf takes the results of a Get, for which a miss is an answer too.
func versionOf(item client.Item, err error) (version, error) {
	if errors.Is(err, client.ErrNotFound) {
		return version{}, nil
	}
	if err != nil {
		return version{}, err
	}
	value, err := decode(item.Value)
	return version{value, item.Timestamp}, err
}
