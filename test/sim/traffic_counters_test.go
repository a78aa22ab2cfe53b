package sim

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
)

const counterPrefix, counters = "count/", 3

func counter(i int) string { return fmt.Sprint(counterPrefix, i) }

func (w worker) increment(ctx context.Context) (bool, error) {
	op := w.operation(check.Increment)
	result, err := w.kv.Increment(ctx, op.Key, op.ID, alone())
	op.Result = check.Version{Value: result.Value, Timestamp: result.Timestamp}
	return w.record(op, err)
}

// get asks any one node, and soon gives up on it.
func (w worker) get(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, hastyTimeout)
	defer cancel()
	op := w.operation(check.Get)
	item, err := pick(w.random, w.allDoors()...).Get(ctx, op.Key, alone())
	op.Result, err = counted(item.Value, item.Timestamp, err)
	return w.record(op, err)
}

func (w worker) operation(verb check.Verb) check.Operation {
	return check.Operation{Verb: verb, Key: counter(w.random.IntN(counters)), ID: w.lastID.Add(1), Start: time.Since(w.began), Outcome: check.Done}
}

func (w worker) record(op check.Operation, err error) (bool, error) {
	if op.End = time.Since(w.began); err != nil {
		op.Outcome, op.Error = check.NotDone, err.Error()
	}
	if errors.Is(err, client.ErrUnknownOutcome) {
		op.Outcome = check.Unknown
	}
	w.locked(func() { w.history.Keys.Operations = append(w.history.Keys.Operations, op) })
	return err == nil, err
}

// counted takes what a read of a counter returned, for which a miss is an answer too.
func counted(value []byte, written hlc.Timestamp, err error) (v check.Version, _ error) {
	if errors.Is(err, client.ErrNotFound) {
		return v, nil
	}
	if v.Timestamp = written; err == nil {
		v.Value, err = strconv.ParseInt(string(value), 10, 64)
	}
	return v, err
}
