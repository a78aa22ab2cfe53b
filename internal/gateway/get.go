package gateway

import (
	"cmp"
	"slices"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// keysAtOnce bounds the values that are fetched before their size is known.
	keysAtOnce = 16
	// answerBytes ends an answer, unless it is empty, so that a stock client can take it.
	answerBytes = 1 << 20
)

func (c *call) get(req *kvpb.GetRequest) (*kvpb.GetResponse, error) {
	rd, err := c.begin(req.Options, nil, 0, func() kvpb.Spans { return kvpb.Spans{kvpb.Point(req.Key)} })
	if err != nil {
		return nil, err
	}
	page, err := rd.fetch(c, &peerpb.Read{Start: req.Key})
	if err != nil {
		return nil, err
	}
	rd.take(page)
	rd.snapshot.Timestamp = hlc.Timestamp(page.Timestamp)
	return &kvpb.GetResponse{Found: page.Version != 0, Value: page.Value, Timestamp: page.Version, Expires: page.Expires, Info: rd.finish()}, nil
}

func points(keys [][]byte) (spans []*kvpb.Span) {
	for _, key := range keys {
		spans = append(spans, kvpb.Point(key))
	}
	return spans
}

func (c *call) getMany(req *kvpb.GetManyRequest) (*kvpb.GetManyResponse, error) {
	if c.patience == Hurried && len(req.Keys) > keysAtOnce {
		return nil, replica.ErrWouldWait
	}
	keys := func() kvpb.Spans {
		if len(req.Keys) == 0 {
			return kvpb.Spans{{}} // whatever it goes on to read
		}
		return kvpb.Union(points(req.Keys))
	}
	rd, err := c.begin(req.Options, copyOf(req.Transaction), 0, keys)
	// The caller knows nothing of the timestamp yet, so these keys can be settled
	// beforehand. Otherwise each key that had changed would mean starting again.
	if err == nil && rd.fresh && len(req.Keys) > 0 && (len(req.Keys) > keysAtOnce || req.Options.GetStrict()) {
		err = rd.observe(kvpb.Spans{keys().Hull()}, 0)
	}
	if err != nil {
		return nil, err
	}
	resp, size := new(kvpb.GetManyResponse), 0
	for chunk := range slices.Chunk(req.Keys, keysAtOnce) {
		pages, err := rd.fetchKeys(chunk)
		if err != nil {
			return nil, err
		}
		for i, page := range pages {
			if size += len(chunk[i]) + len(page.Value) + keysAtOnce; size > answerBytes && len(resp.Versions) > 0 {
				break
			}
			resp.Versions = append(resp.Versions, &kvpb.Version{Key: chunk[i], Value: page.Value, Timestamp: page.Version, Expires: page.Expires})
			rd.t.Reads = append(rd.t.Reads, kvpb.Point(chunk[i]))
		}
		if size > answerBytes {
			break
		}
	}
	resp.Info = rd.finish()
	resp.Transaction = rd.transaction()
	return resp, nil
}

// copyOf returns a transaction that a call may change, since a hurried call is
// repeated with the same request.
func copyOf(t *kvpb.Transaction) *kvpb.Transaction {
	t = cmp.Or(t, new(kvpb.Transaction))
	return &kvpb.Transaction{
		Timestamp: t.Timestamp, Limit: t.Limit, Observations: slices.Clip(t.Observations), Age: t.Age, Deadline: t.Deadline,
		Token: t.Token, Reads: slices.Clip(t.Reads), Abridged: t.Abridged, Reserve: t.Reserve, ReserveMs: t.ReserveMs,
	}
}

// fetchKeys reads keys at one timestamp. Where one makes the snapshot move, the
// others are read again.
func (rd *reading) fetchKeys(keys [][]byte) ([]served, error) {
	pages := make([]served, len(keys))
	for {
		var due []int
		for i, page := range pages {
			if hlc.Timestamp(page.GetTimestamp()) != rd.snapshot.Timestamp {
				due = append(due, i)
			}
		}
		if len(due) == 0 {
			return pages, nil
		}
		err := rd.each(len(due), func(c *call, i int) (err error) {
			pages[due[i]], err = rd.fetch(c, &peerpb.Read{Start: keys[due[i]], Shared: true})
			return err
		})
		if err != nil {
			return nil, err
		}
		var highest hlc.Timestamp
		for _, i := range due {
			rd.take(pages[i])
			highest = max(highest, hlc.Timestamp(pages[i].Timestamp))
		}
		if err := rd.moveTo(highest); err != nil {
			return nil, err
		}
	}
}
