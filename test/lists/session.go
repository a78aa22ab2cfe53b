package lists

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// Session makes one call at a time with one token, through any client. Each call returns
// its last attempt, and only the errors that no fault excuses.
type Session struct {
	tr    *Traffic
	id    int
	token client.Option
}

// NewSession returns a session that has seen nothing.
func (tr *Traffic) NewSession() *Session {
	return &Session{tr, int(tr.sessions.Add(1)), client.WithSession(client.NewSession())}
}

// Transact runs one random transaction.
func (s *Session) Transact(ctx context.Context, c *client.Client, rng *rand.Rand) (Txn, error) {
	keys, call := s.tr.LiveKeys(rng, 1+rng.IntN(4)), s.begin()
	scans := rng.IntN(4) == 0
	if scans {
		keys = s.tr.adjacentKeys(rng, len(keys))
	}
	run := func(r reader, tx *client.Tx) error {
		t, read := call.attempt(), getting
		if scans {
			read = scanning
		}
		for op, err := range read(ctx, r, keys) {
			if err != nil {
				return err
			}
			if tx != nil && rng.IntN(3) > 0 {
				op.Append = int(s.tr.appends.Add(1))
				value, _ := json.Marshal(append(slices.Clip(op.Read), op.Append)) // numbers always can be
				err = tx.Put(op.Key, value)
			}
			if t.Ops = append(t.Ops, op); err != nil {
				return err
			}
		}
		return nil
	}
	view := func(v *client.View) error { return run(v, nil) }
	switch rng.IntN(6) {
	case 0:
		return call.end(ctx, 0, c.View(ctx, view, s.token))
	case 1:
		return call.end(ctx, 0, c.View(ctx, view, s.token, call.allow(time.Second)))
	}
	result, err := c.Txn(ctx, func(tx *client.Tx) error { return run(tx, tx) }, s.token)
	return call.end(ctx, result.Timestamp, err)
}

// Read reads some keys in one call, no staler than bound.
func (s *Session) Read(ctx context.Context, c *client.Client, rng *rand.Rand, keys []string, bound time.Duration) (Txn, error) {
	call, options := s.begin(), []client.Option{s.token}
	if bound > 0 {
		options = append(options, call.allow(bound))
	}
	return call.end(ctx, 0, call.attempt().read(ctx, c, rng, keys, options...))
}

// ReadAt reads some keys at a timestamp. Since that may look back, it is in no session.
func (tr *Traffic) ReadAt(ctx context.Context, c *client.Client, rng *rand.Rand, keys []string, at hlc.Timestamp) (Txn, error) {
	s := tr.NewSession()
	call := s.begin()
	call.blank.Past = true
	return call.end(ctx, 0, call.attempt().read(ctx, c, rng, keys, s.token, client.At(at)))
}

// read chooses among the calls that can read the keys, since each has its own way with uncertainty.
func (t *Txn) read(ctx context.Context, c *client.Client, rng *rand.Rand, keys []string, options ...client.Option) (err error) {
	var info client.ReadInfo
	items, options := map[string]client.Item{}, append(options, client.Info(&info))
	switch way := rng.IntN(4); {
	case way == 0:
		items, err = byKey(c.Scan(ctx, spanOf(keys), options...))
	case way == 1 || len(keys) > 1:
		items, err = c.GetMany(ctx, keys, options...)
	default:
		items[keys[0]], err = c.Get(ctx, keys[0], options...)
	}
	if err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	}
	for _, key := range keys {
		op, err := opAmong(items, key, info)
		if err != nil {
			return err
		}
		t.Ops = append(t.Ops, op)
	}
	return nil
}

// call gathers the attempts of one of a session's calls.
type call struct {
	tr *Traffic
	// blank is how each attempt begins. A later one may keep the first one's snapshot, so
	// all have the same start.
	blank    Txn
	attempts []Txn
}

func (s *Session) begin() *call {
	return &call{tr: s.tr, blank: Txn{Start: time.Since(s.tr.began), Outcome: Aborted, Session: s.id}}
}

func (c *call) allow(staleness time.Duration) client.Option {
	c.blank.Past, c.blank.Bound = true, staleness
	return client.MaxStaleness(staleness)
}

// attempt adds one, which may be filled in until the next.
func (c *call) attempt() *Txn {
	c.attempts = append(c.attempts, c.blank)
	return &c.attempts[len(c.attempts)-1]
}

// end records the attempts, given what the call returned.
func (c *call) end(ctx context.Context, committedAt hlc.Timestamp, err error) (_ Txn, unexcused error) {
	for i := range c.attempts {
		c.attempts[i].End = time.Since(c.tr.began)
	}
	last := &c.attempts[len(c.attempts)-1]
	switch {
	case err == nil:
		if last.Outcome = Committed; len(last.Appends()) > 0 {
			last.Timestamp = committedAt
		}
	case errors.Is(err, client.ErrUnknownOutcome):
		last.Outcome = Unknown
	case !errors.Is(err, client.ErrUnavailable) && !errors.Is(err, client.ErrConflict) && ctx.Err() == nil:
		unexcused = err
	}
	c.tr.mu.Lock()
	defer c.tr.mu.Unlock()
	c.tr.history.Txns = append(c.tr.history.Txns, c.attempts...)
	return *last, unexcused
}
