package sim

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/test/check"
	"github.com/tidemark-kv/tidemark/test/load"
)

const counterPrefix, counters = "count/", 3

func counter(i int) string { return fmt.Sprint(counterPrefix, i) }

func (w worker) increment(ctx context.Context) (bool, error) {
	op, err := w.perform(ctx, w.kv, check.Operation{Verb: check.Increment, Key: counter(w.random.IntN(counters))})
	return op.Outcome == check.Done, err
}

// get asks any one node, and soon gives up on it.
func (w worker) get(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, hastyTimeout)
	defer cancel()
	op, err := w.perform(ctx, w.anyDoor(w.random), check.Operation{Verb: check.Get, Key: counter(w.random.IntN(counters))})
	return op.Outcome == check.Done, err
}

// perform makes the call, and records it.
func (tr *traffic) perform(ctx context.Context, kv *client.Client, op check.Operation) (check.Operation, error) {
	op.ID, op.Start = tr.lastID.Add(1), time.Since(tr.began)
	err := load.Perform(ctx, kv, &op)
	op.End, op.Outcome = time.Since(tr.began), cmp.Or(op.Outcome, check.NotDone)
	tr.locked(func() { tr.history.Keys.Operations = append(tr.history.Keys.Operations, op) })
	return op, err
}
