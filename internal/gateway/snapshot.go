package gateway

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-kv/tidemark/internal/replica"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
	"github.com/tidemark-kv/tidemark/txn"
)

// reading is the snapshot that one call reads at.
type reading struct {
	*call
	options  *kvpb.ReadOptions
	snapshot txn.Snapshot
	info     kvpb.ReadInfo
	// fresh is true while nothing rests on the timestamp, so that it may move freely.
	fresh bool
	// t is the call's transaction, which it takes over. A call that reads in several
	// steps makes one up.
	t *kvpb.Transaction
}

// begin takes a snapshot for reading some keys, unless the transaction or a cursor's
// timestamp gives one. keys is not called for a plain read.
func (c *call) begin(options *kvpb.ReadOptions, t *kvpb.Transaction, cursor hlc.Timestamp, keys func() kvpb.Spans) (*reading, error) {
	if err := cmp.Or(c.joinSession(options.GetToken()), c.joinSession(t.GetToken())); err != nil {
		return nil, err
	}
	c.localOnly = options.GetLocalOnly()
	rd := &reading{call: c, options: options, t: t, snapshot: txn.Snapshot{
		Timestamp: cmp.Or(hlc.Timestamp(t.GetTimestamp()), cursor, hlc.Timestamp(options.GetAt())),
		Limit:     hlc.Timestamp(t.GetLimit()), Current: options.GetAt() == 0,
	}}
	if rd.snapshot.Timestamp != 0 {
		if rd.snapshot.Limit != 0 {
			rd.info.Began, rd.info.Limit = t.Timestamp, t.Limit
		}
		return rd, c.reach(rd.snapshot.Timestamp)
	}
	if options.GetMaxStalenessMs() != 0 {
		var err error
		if rd.snapshot.Timestamp, err = rd.newestClosed(keys()); err != nil || rd.snapshot.Timestamp != 0 {
			rd.snapshot.Limit = 0
			return rd, err
		}
	}
	now, err := c.now()
	if err != nil {
		return nil, err
	}
	rd.snapshot, rd.fresh = txn.Begin(now, c.clock.MaxOffset()), true
	rd.info.Began, rd.info.Limit = uint64(now), uint64(rd.snapshot.Limit)
	if t == nil {
		return rd, nil
	}
	t.Age, t.Observations = cmp.Or(t.Age, uint64(now)), nil
	if len(t.Reserve) > 0 {
		if c.patience == Hurried {
			return nil, replica.ErrWouldWait
		}
		return rd, rd.observe(reserved(t), max(t.ReserveMs, 1))
	}
	return rd, nil
}

func reserved(t *kvpb.Transaction) kvpb.Spans { return kvpb.Union(t.Reserve).Coarsen() }

// observe moves a fresh snapshot above every acknowledged write to some keys, by
// visiting their leaders. A read that hands out results as it goes needs that,
// since it could not take them back for a retry.
func (rd *reading) observe(keys kvpb.Spans, reserveMs uint32) error {
	var mu sync.Mutex
	err := rd.across(keys, func(read *peerpb.Read) {
		read.Kind, read.Strict, read.Age, read.ReserveMs = peerpb.Read_OBSERVE, rd.options.GetStrict(), rd.t.GetAge(), reserveMs
		read.Timestamp, read.Limit = uint64(rd.snapshot.Timestamp), uint64(hlc.Max)
	}, func(leader uint64, page *peerpb.Page) {
		mu.Lock()
		defer mu.Unlock()
		rd.saw(leader, page)
	})
	if err == nil {
		rd.snapshot.Timestamp, err = rd.now()
	}
	return err
}

// saw notes a leader's clock, if this is the first visit.
func (rd *reading) saw(leader uint64, page *peerpb.Page) {
	if t := rd.t; t != nil && page.Observed != 0 && rd.snapshot.Uncertain() &&
		!slices.ContainsFunc(t.Observations, func(o *kvpb.Observation) bool { return o.Node == leader }) {
		t.Observations = append(t.Observations, &kvpb.Observation{Node: leader, Clock: page.Observed})
	}
}

// pieces cuts keys at the bounds of ranges, as far as those are known.
func (c *call) pieces(keys kvpb.Spans) (pieces []*kvpb.Span, _ error) {
	for _, span := range keys {
		for more := true; more; {
			bounds, err := c.bounds(span.Start)
			if err != nil {
				return nil, err
			}
			pieces, more = append(pieces, span.Within(bounds)), !bounds.Covers(span)
			span = &kvpb.Span{Start: bounds.End, End: span.End}
		}
	}
	return pieces, nil
}

// across sends a read to each leader of some keys. fill completes each read, and
// done, which may be nil, gets each answer. Both may be called concurrently.
func (c *call) across(keys kvpb.Spans, fill func(*peerpb.Read), done func(leader uint64, page *peerpb.Page)) error {
	pieces, err := c.pieces(keys)
	if err != nil {
		return err
	}
	return c.each(len(pieces), func(c *call, i int) error {
		for start, more := pieces[i].Start, true; more; {
			read := &peerpb.Read{Start: start, End: pieces[i].End}
			fill(read)
			resp, err := c.send(state.PlaceOf(c.space, read), &peerpb.RangeRequest{Read: read})
			if err != nil {
				return err
			}
			if done != nil {
				done(c.target.Leader, resp.Page)
			}
			start, more = resp.Page.Next.GetKey(), resp.Page.Next != nil // the range has split
		}
		return nil
	})
}

// moveTo raises the snapshot, provided that the transaction's reads still hold there.
func (rd *reading) moveTo(to hlc.Timestamp) error {
	from := rd.snapshot.Timestamp
	if to <= from {
		return nil
	}
	rd.snapshot.Timestamp = to
	if rd.t.GetAbridged() {
		return &kvpb.Error{Code: kvpb.Error_INVALID, Message: "the snapshot has to move, which needs all of the transaction's reads", NeedsReads: true}
	}
	if len(rd.t.GetReads()) == 0 {
		return nil
	}
	own := *rd.call // so that the client is still told of the leader that it came for
	err := own.across(kvpb.Union(rd.t.Reads), func(read *peerpb.Read) {
		read.Kind, read.From, read.Timestamp = peerpb.Read_UNCHANGED, uint64(from), uint64(to)
	}, nil)
	if e := kvpb.AsError(err); e.GetCode() == kvpb.Error_CONFLICT {
		// The next attempt keeps the limit and the observations, so the attempts end.
		retry := rd.transaction()
		retry.Reads = nil
		return &kvpb.Error{Code: e.Code, Message: e.Message, Retry: retry}
	}
	return err
}

// transaction returns the state for the transaction's next call.
func (rd *reading) transaction() *kvpb.Transaction {
	t, s := rd.t, rd.snapshot
	rd.router.Store.InUse.Hold(s.Timestamp)
	latest := uint64(s.Timestamp.Add(kvpb.MaxTransactionTime))
	t.Timestamp, t.Limit, t.Deadline = uint64(s.Timestamp), uint64(s.Limit), min(cmp.Or(t.Deadline, latest), latest)
	if t.Token, t.Age = rd.info.Token, cmp.Or(t.Age, t.Timestamp); t.Token == "" {
		t.Token = rd.sign(s.Timestamp)
	}
	return t
}

// finish returns the account of the call's reads.
func (rd *reading) finish() *kvpb.ReadInfo {
	ts := rd.snapshot.Timestamp
	rd.info.Timestamp, rd.info.Token = uint64(ts), rd.sign(ts)
	// A bounded read keeps the age that it was admitted with. What is written while it waits
	// for another node is not something that it missed.
	if rd.info.Began == 0 && rd.info.StalenessMs == 0 {
		rd.info.StalenessMs = uint64(rd.monitor.Age(ts) / time.Millisecond)
	}
	return &rd.info
}
