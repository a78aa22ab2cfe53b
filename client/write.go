package client

import (
	"cmp"
	"context"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// A write is resent only while its ticket makes that safe.
const (
	// defaultPatience is for a call that has no deadline.
	defaultPatience = time.Minute
	// longestPatience, with the slack, stays within [kvpb.ResultLifetime].
	longestPatience = 9 * time.Minute
	// ticketSlack covers the last attempt, and the offsets between the nodes' clocks.
	ticketSlack = 15 * time.Second
)

// WriteResult describes a write that has happened.
type WriteResult struct {
	// Timestamp is where the write landed.
	Timestamp hlc.Timestamp
	// Token is a session token that covers the write.
	Token string
	// Deleted is the number of keys that a deletion found with a value.
	Deleted uint64
	// Value is the result of an increment, or the number of keys that a revert changed.
	Value int64
}

// Put sets key to value. It also takes [TTL], [IfAbsent], [IfVersion], [At] and [Backfill].
//
// Every write takes [RequestID], [Fenced], [Strict] and [WithSession]. It is retried for at
// most nine minutes, or about one if ctx has no deadline.
func (c *Client) Put(ctx context.Context, key string, value []byte, options ...WriteOption) (WriteResult, error) {
	s, err := c.gather("Put", anyWrite|optIfAbsent|optIfVersion|optAt|optBackfill|optTTL, options)
	if err != nil {
		return WriteResult{}, err
	}
	w := &struct {
		write
		put kvpb.PutRequest
	}{put: kvpb.PutRequest{
		Key: []byte(key), Value: value, At: s.number(optAt), Backfill: s.has(optBackfill),
		IfAbsent: s.has(optIfAbsent), IfVersion: s.number(optIfVersion), TtlMs: s.number(optTTL),
	}}
	w.req.Put, w.put.Options = &w.put, &w.options
	return c.write(ctx, &s, w.put.Key, &w.write)
}

// Delete removes key's value, if it has one. Its history stays readable. It also
// takes [IfVersion].
func (c *Client) Delete(ctx context.Context, key string, options ...WriteOption) (WriteResult, error) {
	s, err := c.gather("Delete", anyWrite|optIfVersion, options)
	if err != nil {
		return WriteResult{}, err
	}
	w := new(write)
	w.req.Delete = &kvpb.DeleteRequest{Key: []byte(key), IfVersion: s.number(optIfVersion), Options: &w.options}
	return c.write(ctx, &s, w.req.Delete.Key, w)
}

// DeleteSpan removes the values of span's keys: atomically, unless one range has more
// than 100,000 of them.
func (c *Client) DeleteSpan(ctx context.Context, span Span, options ...WriteOption) (WriteResult, error) {
	s, err := c.gather("DeleteSpan", anyWrite, options)
	if err != nil {
		return WriteResult{}, err
	}
	w := new(write)
	w.req.Delete = &kvpb.DeleteRequest{Span: span.proto(), Options: &w.options}
	return c.write(ctx, &s, w.req.Delete.Span.Start, w)
}

// Increment adds delta to key's decimal value. A missing key counts as 0, and an expiry stays.
func (c *Client) Increment(ctx context.Context, key string, delta int64, options ...WriteOption) (WriteResult, error) {
	s, err := c.gather("Increment", anyWrite, options)
	if err != nil {
		return WriteResult{}, err
	}
	w := new(write)
	w.req.Increment = &kvpb.IncrementRequest{Key: []byte(key), Delta: delta, Options: &w.options}
	return c.write(ctx, &s, w.req.Increment.Key, w)
}

// Import writes up to 100,000 versions and 16 MiB: all of them or none. They share
// a new timestamp, and the last of each key counts. With [Backfill], each lands at
// its own timestamp instead. [Error.Item] names a version that was refused.
func (c *Client) Import(ctx context.Context, versions []Version, options ...WriteOption) (WriteResult, error) {
	s, err := c.gather("Import", anyWrite|optBackfill, options)
	if err != nil {
		return WriteResult{}, err
	}
	if len(versions) == 0 {
		return WriteResult{}, invalid("the import is empty")
	}
	w := new(write)
	w.req.Import = &kvpb.ImportRequest{Versions: versionsProto(versions), Backfill: s.has(optBackfill), Options: &w.options}
	return c.write(ctx, &s, w.req.Import.Versions[0].Key, w)
}

// Revert makes span as it was at the time to, in one transaction that adds to its history.
// A value whose expiry has passed since is not restored. [Client.Diff] shows beforehand
// what would change. It also takes [IfUnchangedSince].
func (c *Client) Revert(ctx context.Context, span Span, to hlc.Timestamp, options ...WriteOption) (WriteResult, error) {
	s, err := c.gather("Revert", anyWrite|optUnchangedSince, options)
	if err != nil {
		return WriteResult{}, err
	}
	w := new(write)
	w.req.Revert = &kvpb.RevertRequest{Span: span.proto(), To: uint64(to), IfUnchangedSince: s.number(optUnchangedSince), Options: &w.options}
	return c.write(ctx, &s, w.req.Revert.Span.Start, w)
}

// Condition is something that must hold of a key.
type Condition struct{ proto *kvpb.Condition }

// Absent holds if key has no value.
func Absent(key string) Condition { return Condition{&kvpb.Condition{Key: []byte(key), Absent: true}} }

// HasVersion holds if key's value has the timestamp ts.
func HasVersion(key string, ts hlc.Timestamp) Condition {
	return Condition{&kvpb.Condition{Key: []byte(key), Version: uint64(ts)}}
}

// HasValue holds if key has this value.
func HasValue(key string, value []byte) Condition {
	return Condition{&kvpb.Condition{Key: []byte(key), Value: append([]byte{}, value...)}}
}

// WriteIf makes all the writes if all the conditions hold, in one call. Otherwise
// it makes none, and fails with [ErrConditionFailed].
func (c *Client) WriteIf(ctx context.Context, conditions []Condition, writes []Version, options ...WriteOption) (WriteResult, error) {
	s, err := c.gather("WriteIf", anyWrite, options)
	if err != nil {
		return WriteResult{}, err
	}
	commit := &kvpb.CommitRequest{Writes: versionsProto(writes)}
	for _, condition := range conditions {
		commit.Conditions = append(commit.Conditions, cmp.Or(condition.proto, new(kvpb.Condition)))
	}
	return c.commit(ctx, &s, commit)
}

func (c *Client) commit(ctx context.Context, s *settings, commit *kvpb.CommitRequest) (WriteResult, error) {
	w := new(write)
	w.req.Commit, commit.Options = commit, &w.options
	var key []byte
	if len(commit.Writes) > 0 {
		key = commit.Writes[0].Key
	}
	return c.write(ctx, s, key, w)
}

func versionsProto(versions []Version) []*kvpb.Version {
	converted := make([]*kvpb.Version, len(versions))
	for i, v := range versions {
		converted[i] = v.proto()
	}
	return converted
}

func (v Version) proto() *kvpb.Version {
	return &kvpb.Version{Key: []byte(v.Key), Value: v.Value, Timestamp: uint64(v.Timestamp), Deleted: v.Deleted, Expires: uint64(v.Expires), TtlMs: uint64((v.TTL + time.Millisecond - 1).Milliseconds())}
}

// write is an exchange whose request points at options.
type write struct {
	exchange
	options kvpb.WriteOptions
}

// write gets the answer to w, a write that begins at key.
func (c *Client) write(ctx context.Context, s *settings, key []byte, w *write) (WriteResult, error) {
	w.options.RequestId, w.options.Strict, w.options.Token = s.requestID, s.has(optStrict), s.session.Token()
	if s.has(optFence) {
		w.options.Fence = &kvpb.Fence{Lock: s.lock, Token: s.number(optFence)}
	}
	if err := w.req.Validate(); err != nil {
		return WriteResult{}, newError(err)
	}
	way := call{router: c.router, target: leader, key: key, write: true, patience: s.patience(ctx)}
	tickets := c.router.ticketsFor(key)
	err := way.run(ctx, func(n *node) (*kvpb.Error, error) {
		if w.options.Ticket == nil {
			now, err := n.clusterTime(ctx)
			if err != nil {
				return nil, err
			}
			w.options.Ticket = tickets.Take(now.Add(way.patience + ticketSlack))
		}
		return way.send(ctx, n, &w.exchange)
	})
	if w.options.Ticket != nil {
		tickets.Return(w.options.Ticket)
	}
	if err != nil {
		s.session.advance(w.resp.Error.GetToken(), 0)
		return WriteResult{}, err
	}
	done := w.resp.Write
	result := WriteResult{hlc.Timestamp(done.GetTimestamp()), done.GetToken(), done.GetDeleted(), done.GetValue()}
	if s.has(optBackfill) {
		s.session.advance(result.Token, 0) // it covers the moment of the backfill itself
	} else {
		s.session.advance(result.Token, result.Timestamp)
	}
	return result, nil
}

// patience returns for how long a write may be resent.
func (s *settings) patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(time.Until(deadline), longestPatience)
	}
	if s.has(optAt) && !s.has(optBackfill) {
		return defaultPatience + kvpb.MaxAhead
	}
	return defaultPatience
}
