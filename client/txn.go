package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	// After conflictsToReserve, an attempt first reserves what the earlier ones read,
	// for twice as long as the last took, and at least for leastReservation.
	conflictsToReserve = 1
	leastReservation   = 250 * time.Millisecond
)

// Tx is one attempt at a serializable transaction. It reads from a snapshot, and sees
// its own writes, which stay in the client until it commits. It is not safe for
// concurrent use.
type Tx struct {
	*View
	writes map[string]Version
	bytes  int // of the writes

	conflicts int
	reserved  []*kvpb.Span
}

var errEnded = invalid("the transaction has ended")

// Txn runs a transaction: it calls run, and commits unless that fails. After a conflict
// it calls run again, until ctx ends, so run must have no other effects. A transaction
// that has had conflicts goes ahead of younger ones, so none starves if run takes
// less than ten seconds.
//
// It takes [Fenced], [Strict], [WithSession] and [RequestID]. If a transaction has committed
// under that ID, whatever it wrote, Txn returns its result and does not call run.
func (c *Client) Txn(ctx context.Context, run func(*Tx) error, options ...WriteOption) (WriteResult, error) {
	tx := c.Begin(options...)
	if result, found, err := tx.Earlier(ctx); found || err != nil {
		return result, err
	}
	for {
		var result WriteResult
		err := run(tx)
		if err == nil {
			result, err = tx.Commit(ctx)
		}
		if !errors.Is(tx.failure, ErrConflict) || ctx.Err() != nil {
			tx.Abort(ctx)
			return result, err
		}
		tx = tx.Retry()
	}
}

// Begin returns a transaction for a caller that handles conflicts itself. It takes the
// options of [Client.Txn]. Nothing is sent, or held, until it reads.
func (c *Client) Begin(options ...WriteOption) *Tx {
	s, err := c.gather("a transaction", anyWrite, options)
	return &Tx{View: &View{client: c, settings: s, state: new(kvpb.Transaction), failure: err}, writes: map[string]Version{}}
}

// Retry returns the next attempt at a transaction that has had a conflict. It keeps
// its place among those that compete for the same keys.
func (tx *Tx) Retry() *Tx {
	next := &Tx{
		View:   &View{client: tx.client, settings: tx.settings, state: cmp.Or(tx.retry, &kvpb.Transaction{Age: tx.state.Age})},
		writes: map[string]Version{}, conflicts: tx.conflicts + 1, reserved: kvpb.Union(tx.reserved, tx.reads),
	}
	if next.conflicts >= conflictsToReserve && len(next.reserved) > 0 {
		now, _ := tx.client.router.cluster.time()
		hold := min(max(2*now.Sub(hlc.Timestamp(tx.state.Timestamp)), leastReservation), kvpb.MaxReservation)
		next.state = &kvpb.Transaction{Age: next.state.Age, Token: next.state.Token, Reserve: kvpb.Spans(next.reserved).Coarsen(), ReserveMs: uint32(hold.Milliseconds())}
		next.reserved = next.state.Reserve
	}
	return next
}

// Earlier returns the result of a transaction that has committed under the same
// [RequestID], if there is one.
func (tx *Tx) Earlier(ctx context.Context) (result WriteResult, found bool, err error) {
	if tx.failure != nil || !tx.settings.has(optRequestID) {
		return result, false, tx.failure
	}
	if result, err = tx.client.commit(ctx, &tx.settings, &kvpb.CommitRequest{Transaction: new(kvpb.Transaction)}); errors.Is(err, ErrConflict) {
		return result, false, nil
	}
	return result, err == nil, err
}

// Get reads one key. A value that the transaction has written has no timestamp yet.
func (tx *Tx) Get(ctx context.Context, key string) (Item, error) {
	w, own := tx.writes[key]
	switch {
	case !own || tx.failure != nil:
		return tx.View.Get(ctx, key)
	case w.Deleted:
		return Item{Key: key}, ErrNotFound
	}
	return w.item(), nil
}

func (v Version) item() Item {
	return Item{Key: v.Key, Value: slices.Clone(v.Value), Expires: v.Expires}
}

// GetMany reads keys, and returns those that have a value.
func (tx *Tx) GetMany(ctx context.Context, keys ...string) (map[string]Item, error) {
	items, err := tx.View.GetMany(ctx, slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, own := tx.writes[key]
		return own
	})...)
	for _, key := range keys {
		if w, own := tx.writes[key]; own && !w.Deleted && err == nil {
			items[key] = w.item()
		}
	}
	return items, err
}

// Put sets key to a copy of value. It takes [TTL]. An error, such as a limit passed, also
// fails the commit.
func (tx *Tx) Put(key string, value []byte, options ...WriteOption) error {
	s, err := settings{}.with("Put in a transaction", optTTL, options)
	tx.failure = cmp.Or(tx.failure, err)
	return tx.write(Version{Key: key, Value: append([]byte{}, value...), TTL: time.Duration(s.number(optTTL)) * time.Millisecond})
}

// Delete removes key's value, if it has one.
func (tx *Tx) Delete(key string) error { return tx.write(Version{Key: key, Deleted: true}) }

func (tx *Tx) write(v Version) error {
	if tx.failure != nil {
		return tx.failure
	}
	old := tx.writes[v.Key]
	tx.writes[v.Key], tx.bytes = v, tx.bytes+len(v.Key)+len(v.Value)-len(old.Key)-len(old.Value)
	if err := cmp.Or(v.proto().Validate(false), kvpb.CheckTransactionSize(len(tx.writes), tx.bytes).Err()); err != nil {
		tx.failure = newError(err)
	}
	return tx.failure
}

// Increment adds delta to key's decimal value, and returns the sum. A missing key counts as 0.
func (tx *Tx) Increment(ctx context.Context, key string, delta int64) (int64, error) {
	item, err := tx.Get(ctx, key)
	if errors.Is(err, ErrNotFound) {
		item.Value = []byte("0")
	} else if err != nil {
		return 0, err
	}
	sum, err := kvpb.Add(item.Value, delta)
	if err != nil {
		return 0, newError(err)
	}
	return sum, tx.write(Version{Key: key, Value: strconv.AppendInt(nil, sum, 10), Expires: item.Expires, TTL: tx.writes[key].TTL})
}

// Expect fails with [ErrConditionFailed] unless a condition holds, as the transaction
// sees its key. If it does, it still will at the commit.
func (tx *Tx) Expect(ctx context.Context, condition Condition) error {
	item, err := tx.Get(ctx, string(condition.proto.GetKey()))
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if err == nil {
		item.Timestamp = cmp.Or(item.Timestamp, hlc.Max) // its own write
	}
	if refusal := condition.proto.Check(item.Timestamp, item.Value); refusal != nil {
		refusal.Token = tx.settings.session.Token()
		return newError(refusal)
	}
	return nil
}

// Commit makes all the writes, or fails with [ErrConflict] if anything that the
// transaction read has changed. With no writes, its result has the snapshot's timestamp.
func (tx *Tx) Commit(ctx context.Context) (result WriteResult, err error) {
	if tx.failure != nil {
		return result, tx.failure
	}
	if len(tx.writes) == 0 {
		result.Timestamp, err = tx.Timestamp(ctx)
		result.Token = tx.settings.session.Token()
		tx.Abort(ctx)
		return result, err
	}
	t := tx.state
	t.Reads, t.Abridged, t.Observations, t.Reserve = tx.compactReads(), false, nil, nil
	writes := slices.SortedFunc(maps.Values(tx.writes), func(a, b Version) int { return cmp.Compare(a.Key, b.Key) })
	result, err = tx.client.commit(ctx, &tx.settings, &kvpb.CommitRequest{Transaction: t, Writes: versionsProto(writes)})
	tx.failure = cmp.Or(err, errEnded)
	return result, err
}

// Abort ends the transaction with nothing written. It is needed only after [Tx.Retry],
// to let those go on who wait for it.
func (tx *Tx) Abort(ctx context.Context) {
	if t := tx.state; len(t.Reserve) > 0 && t.Timestamp != 0 {
		ctx, cancel := context.WithTimeout(ctx, leastReservation)
		defer cancel()
		release := &kvpb.CommitRequest{Transaction: &kvpb.Transaction{Age: t.Age, Reserve: t.Reserve}}
		_, _ = tx.client.commit(ctx, &settings{session: tx.settings.session}, release) // or else it runs out
		t.Reserve = nil
	}
	tx.failure = cmp.Or(tx.failure, errEnded)
}
