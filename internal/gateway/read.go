package gateway

import (
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// served is a page, with the node that served it.
type served struct {
	*peerpb.Page
	node     uint64
	follower bool
}

// fetch reads one page at the snapshot or, if that is uncertain, above. It changes
// only c, so several may run at once.
func (rd *reading) fetch(c *call, read *peerpb.Read) (served, error) {
	s := &rd.snapshot
	read.Timestamp, read.Limit, read.Current, read.Observations = uint64(s.Timestamp), uint64(s.Limit), s.Current, rd.t.GetObservations()
	read.Strict = rd.options.GetStrict() && (rd.fresh || rd.t != nil)
	if c.patience == Hurried && !replica.Quick(read) {
		return served{}, replica.ErrWouldWait
	}
	place := state.PlaceOf(c.space, read)
	if page, err := rd.fetchHere(place, read); page != nil || err != nil {
		return served{page, c.peers.ID, true}, err
	}
	resp, err := c.send(place, &peerpb.RangeRequest{Read: read})
	return served{Page: resp.GetPage(), node: c.target.Leader}, err
}

// take accounts for a page, but leaves the snapshot where it is.
func (rd *reading) take(page served) {
	if rd.info.Node == "" {
		rd.info.Node, rd.info.Follower = rd.peers.Name(page.node), page.follower
	}
	rd.threshold = max(rd.threshold, page.Threshold)
	rd.info.Retries = append(rd.info.Retries, page.Retries...)
	rd.saw(page.node, page.Page)
}

// fetchHere serves a read from this node's closed data, if the caller allows that
// and it can. It returns neither a page nor an error if the leader should.
func (rd *reading) fetchHere(place state.Place, read *peerpb.Read) (*peerpb.Page, error) {
	anyReplica := rd.options.GetAt() != 0 || rd.options.GetMaxStalenessMs() != 0 && !rd.snapshot.Uncertain()
	if !anyReplica && !rd.localOnly {
		return nil, nil
	}
	refuse := func(problem string) (*peerpb.Page, error) {
		if rd.localOnly {
			return nil, kvpb.Unavailable("%s %s", rd.peers.Name(rd.peers.ID), problem)
		}
		return nil, nil
	}
	r := rd.router.Store.Holding(place)
	switch {
	case r == nil:
		return refuse("has no replica of the key's range")
	case rd.leased(r):
		return nil, nil
	case !anyReplica:
		return refuse("does not lead the key's range, and only a read with a timestamp or a staleness bound may use a follower")
	}
	page, err := r.ReadClosed(read)
	if err != nil && rd.patience == Hurried {
		return nil, replica.ErrWouldWait
	}
	if err != nil {
		rd.router.Store.AwaitClosed(rd.ctx, rd.space, kvpb.Spans{read.Span().Within(r.Descriptor().Span())}, rd.snapshot.Timestamp)
		page, err = r.ReadClosed(read)
	}
	if err != nil {
		return refuse(rd.lag(r.Closed(kvpb.Spans{read.Span()})))
	}
	return page, nil
}

func (c *call) leased(r *replica.Replica) bool { return r.Leader() == c.peers.ID && r.Leased() }

func (c *call) lag(closed hlc.Timestamp) string {
	return fmt.Sprintf("has the key's range only up to %v, which is %d ms stale", closed, c.monitor.Age(closed).Milliseconds())
}

// newestClosed returns the newest timestamp at which this node's replicas of some
// keys can all be read, if that is within the staleness bound and the session.
// It returns 0 if the leaders should serve a current read instead.
func (rd *reading) newestClosed(keys kvpb.Spans) (hlc.Timestamp, error) {
	store := rd.router.Store
	for waited := false; ; waited = true {
		closed, follows := hlc.Max, false
		for r := range store.Holders(rd.space, keys) {
			closed, follows = min(closed, r.Closed(keys)), follows || rd.t != nil || !rd.leased(r)
		}
		if !follows {
			return 0, nil
		}
		age := uint64(rd.monitor.Age(closed).Milliseconds())
		tooOld := time.Duration(age-min(age, rd.options.MaxStalenessMs)) * time.Millisecond
		needed := max(rd.floor, closed.Add(tooOld), 1)
		switch {
		case closed >= needed:
			rd.info.StalenessMs = age
			return closed, nil
		case waited && rd.localOnly:
			return 0, kvpb.Unavailable("%s %s", rd.peers.Name(rd.peers.ID), rd.lag(closed))
		case waited:
			return 0, nil
		case rd.patience == Hurried:
			return 0, replica.ErrWouldWait
		}
		store.AwaitClosed(rd.ctx, rd.space, keys, needed)
	}
}
