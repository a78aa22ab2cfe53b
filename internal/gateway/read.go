package gateway

import (
	"cmp"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
	"github.com/tidemark-kv/tidemark/txn"
)

// read serves one page. A cursor fixes its timestamp and its position.
func (c *call) read(read *peerpb.Read, options *kvpb.ReadOptions, cursor *peerpb.Cursor) (*peerpb.Page, *kvpb.ReadInfo, error) {
	read.Strict, read.Current = options.GetStrict() && cursor == nil, options.GetAt() == 0
	if c.patience == Hurried && !replica.Quick(read) {
		return nil, nil, replica.ErrWouldWait
	}
	if err := c.joinSession(options.GetToken()); err != nil {
		return nil, nil, err
	}
	if read.Timestamp = options.GetAt(); cursor != nil {
		read.Timestamp, read.ResumeAt = cursor.Timestamp, cursor.ResumeAt
		if read.Reverse {
			read.End = cursor.Key
		} else {
			read.Start = cursor.Key
		}
	}
	if err := c.reach(hlc.Timestamp(read.Timestamp)); err != nil {
		return nil, nil, err
	}
	place := state.Place{Space: c.space, Key: read.Start}
	if read.Reverse {
		place.Key, place.Before = read.End, true
	}

	info := new(kvpb.ReadInfo)
	page, err := c.readHere(place, read, options, info)
	if page == nil && err == nil {
		c.localOnly, info.StalenessMs = options.GetLocalOnly(), 0
		page, err = c.readOnLeader(place, read, info)
	}
	if err != nil {
		return nil, nil, err
	}
	info.Timestamp, info.Retries = page.Timestamp, page.Retries
	info.Token = c.sign(hlc.Timestamp(page.Timestamp))
	if page.Next != nil {
		page.Next.Timestamp = page.Timestamp
	}
	return page, info, nil
}

// readOnLeader begins a current read, unless the read has a timestamp.
func (c *call) readOnLeader(place state.Place, read *peerpb.Read, info *kvpb.ReadInfo) (*peerpb.Page, error) {
	if read.Timestamp == 0 {
		now, err := c.now()
		if err != nil {
			return nil, err
		}
		snapshot := txn.Begin(now, c.clock.MaxOffset())
		read.Timestamp, read.Limit = uint64(snapshot.Timestamp), uint64(snapshot.Limit)
		info.Began, info.Limit = read.Timestamp, read.Limit
	}
	resp, err := c.send(place, &peerpb.RangeRequest{Read: read})
	if err != nil {
		return nil, err
	}
	if info.Node = c.peers.Name(c.target.Leader); info.Began == 0 {
		info.StalenessMs = c.staleness(hlc.Timestamp(read.Timestamp))
	}
	return resp.Page, nil
}

// readHere serves a read from this node's closed data, if the caller allows that
// and it can. It returns neither a page nor an error if the leader should.
func (c *call) readHere(place state.Place, read *peerpb.Read, options *kvpb.ReadOptions, info *kvpb.ReadInfo) (*peerpb.Page, error) {
	anyReplica := options.GetAt() != 0 || options.GetMaxStalenessMs() != 0
	if !anyReplica && !options.GetLocalOnly() {
		return nil, nil
	}
	r, self := c.router.Store.Holding(place), c.peers.Name(c.peers.ID)
	refuse := func(format string, args ...any) (*peerpb.Page, error) {
		if options.LocalOnly {
			return nil, kvpb.Unavailable(format, args...)
		}
		return nil, nil
	}
	switch {
	case r == nil:
		return refuse("%s has no replica of the key's range", self)
	case r.Leader() == c.peers.ID && r.Leased():
		return nil, nil
	case !anyReplica:
		return refuse("%s does not lead the key's range, and only a read with a timestamp or a staleness bound may use a follower", self)
	}

	ts, ok, err := c.closedFor(r, hlc.Timestamp(read.Timestamp), options.MaxStalenessMs, info)
	if err != nil {
		return nil, err
	}
	if !ok {
		return refuse("%s has the key's range only up to %v, which is %d ms stale", self, ts, c.staleness(ts))
	}
	read.Timestamp = uint64(ts)
	info.Node, info.Follower = self, true
	return r.ReadClosed(read)
}

// closedFor returns the timestamp to read a replica at: at, if that is given,
// and otherwise the newest that is closed. If that will not do, even after a
// short wait, it returns the closed timestamp and false.
func (c *call) closedFor(r *replica.Replica, at hlc.Timestamp, boundMs uint64, info *kvpb.ReadInfo) (hlc.Timestamp, bool, error) {
	closed := r.Closed()
	for waited := false; ; waited = true {
		ts, needed := cmp.Or(at, closed), at
		info.StalenessMs = c.staleness(ts)
		if at == 0 {
			tooOld := time.Duration(info.StalenessMs-min(info.StalenessMs, boundMs)) * time.Millisecond
			needed = max(c.floor, closed.Add(tooOld), 1)
		}
		if closed >= needed {
			return ts, true, nil
		}
		if waited {
			return closed, false, nil
		}
		if c.patience == Hurried {
			return 0, false, replica.ErrWouldWait
		}
		closed = r.AwaitClosed(c.ctx, needed)
	}
}

// staleness returns an upper bound on a timestamp's age, in milliseconds.
func (c *call) staleness(ts hlc.Timestamp) uint64 { return uint64(c.monitor.Age(ts).Milliseconds()) }
