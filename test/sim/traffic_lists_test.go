package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/lists"
	"github.com/tidemark-kv/tidemark/test/load"
)

// transact runs a transaction, and then reads in its session on any replica.
func (w worker) transact(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, pick(w.random, callTimeout, callTimeout, hastyTimeout))
	defer cancel()
	t, err := w.session.Transact(ctx, w.kv, w.random)
	if w.overtaken(err) {
		return false, nil
	}
	if t.Outcome != lists.Committed {
		return false, err
	}
	for _, op := range t.Appends() {
		w.chase(op.Key, t.Timestamp)
	}
	keys := t.Keys()
	if w.random.IntN(3) == 0 {
		keys = w.lists.LiveKeys(w.random, lists.Lanes)
	}
	ctx, cancel = context.WithTimeout(ctx, hastyTimeout)
	defer cancel()
	_, err = w.session.Read(ctx, w.anyDoor(w.random), w.random, keys, pick(w.random, 0, 100*time.Millisecond, time.Hour))
	return true, err
}

// chase reads a key that has just been written through every node, at once and with no token.
// A client then brings the news sooner than the nodes' own messages, which would move their clocks.
func (w worker) chase(key string, written hlc.Timestamp) {
	for _, door := range w.allDoors() {
		chaser := worker{w.traffic, rand.New(rand.NewPCG(w.random.Uint64(), 0)), door, w.lists.NewSession()}
		w.workers.Go(func() {
			chaser.do(kind{"reads after a commit", func(w worker, ctx context.Context) (bool, error) {
				keys := []string{key}
				if w.random.IntN(8) == 0 {
					return w.readAt(ctx, door, keys, written)
				}
				read, err := w.session.Read(ctx, door, w.random, keys, 0)
				return read.Outcome == lists.Committed, err
			}}, hastyTimeout)
		})
	}
}

// revisit repeats a read, recent or old, at its timestamp and through any node.
func (w worker) revisit(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, hastyTimeout)
	defer cancel()
	t := w.lists.Earlier(w.random, pick(w.random, 5, math.MaxInt))
	if len(t.Ops) == 0 {
		return false, nil
	}
	return w.readAt(ctx, w.anyDoor(w.random), t.Keys(), t.Ops[0].At)
}

func (w worker) readAt(ctx context.Context, kv *client.Client, keys []string, at hlc.Timestamp) (bool, error) {
	read, err := w.lists.ReadAt(ctx, kv, w.random, keys, at)
	if load.TooFarAhead(err) {
		err = nil
	}
	return read.Outcome == lists.Committed, err
}
