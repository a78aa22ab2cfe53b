package gateway

import (
	"bytes"
	"cmp"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// An answer goes on into the next range while it is below mergeBytes. Even with
// the largest page after that, a stock client can take it.
const mergeBytes = 256 << 10

func (c *call) scan(req *kvpb.ScanRequest) (*kvpb.ScanResponse, error) {
	kind := peerpb.Read_SCAN
	if req.CountOnly {
		kind = peerpb.Read_COUNT
	}
	return c.pages(req, func() *peerpb.Read { return &peerpb.Read{Kind: kind, Reverse: req.Reverse, KeysOnly: req.KeysOnly} })
}

func (c *call) history(req *kvpb.HistoryRequest) (*kvpb.HistoryResponse, error) {
	return c.versions(req, req.Options, func() *peerpb.Read { return &peerpb.Read{Kind: peerpb.Read_HISTORY, From: req.From, To: req.To} })
}

func (c *call) diff(req *kvpb.HistoryRequest) (*kvpb.HistoryResponse, error) {
	options := req.Options
	if req.To != 0 {
		options = &kvpb.ReadOptions{At: req.To, LocalOnly: options.GetLocalOnly(), Token: options.GetToken()}
	}
	if err := cmp.Or(c.joinSession(options.GetToken()), c.reach(hlc.Timestamp(req.From))); err != nil {
		return nil, err
	}
	c.floor = max(c.floor, hlc.Timestamp(req.From)) // a bounded read must not be from before it
	return c.versions(req, options, func() *peerpb.Read { return &peerpb.Read{Kind: peerpb.Read_DIFF, From: req.From} })
}

func (c *call) versions(req *kvpb.HistoryRequest, options *kvpb.ReadOptions, newRead func() *peerpb.Read) (*kvpb.HistoryResponse, error) {
	page, err := c.pages(&kvpb.ScanRequest{Span: req.Span, Options: options, Limit: req.Limit, Cursor: req.Cursor}, newRead)
	if err != nil {
		return nil, err
	}
	resp := &kvpb.HistoryResponse{Versions: page.Versions, Cursor: page.Cursor, Info: page.Info}
	if c.threshold > req.From {
		resp.Collected = c.threshold
	}
	if len(resp.Cursor) > 0 {
		c.router.Store.InUse.Hold(hlc.Timestamp(max(req.From, c.threshold, 1)))
	}
	return resp, nil
}

// pages answers one request for a span, from as many ranges as it takes.
func (c *call) pages(req *kvpb.ScanRequest, newRead func() *peerpb.Read) (*kvpb.ScanResponse, error) {
	span := cmp.Or(req.Span, new(kvpb.Span))
	cursor, err := parseCursor(req.Cursor, span)
	if err != nil {
		return nil, err
	}
	var t *kvpb.Transaction
	if req.Transaction != nil {
		t = copyOf(req.Transaction)
	}
	rd, err := c.begin(req.Options, t, hlc.Timestamp(cursor.GetTimestamp()), func() kvpb.Spans { return kvpb.Spans{span} })
	if err != nil {
		return nil, err
	}
	resp := new(kvpb.ScanResponse)
	for size, more := 0, true; more; {
		read := newRead()
		read.Start, read.End, read.ResumeAt, read.Shared = span.Start, span.End, cursor.GetResumeAt(), !rd.fresh
		if cursor != nil {
			*edge(read, false) = cursor.Key
		}
		if req.Limit != 0 {
			read.MaxItems = req.Limit - resp.Count
		}
		page, err := rd.fetch(c, read)
		if err != nil {
			return nil, err
		}
		rd.take(page)
		if err := rd.moveTo(hlc.Timestamp(page.Timestamp)); err != nil {
			return nil, err
		}
		full := req.Limit != 0 && page.Count == read.MaxItems
		if rd.fresh {
			// The first leader has settled the snapshot for its own range alone.
			unsettled := page.Partial && (!full || !req.StopAtLimit)
			if unsettled {
				err = rd.observe(kvpb.Spans{span}, 0)
			}
			if rd.fresh = false; t == nil {
				rd.snapshot.Limit = 0
			}
			if err != nil {
				return nil, err
			} else if unsettled {
				continue
			}
		}
		if cursor = page.Next; t != nil {
			if cursor != nil {
				*edge(read, true) = cursor.Key
			}
			t.Reads = append(t.Reads, read.Span())
		}
		if resp.Versions == nil {
			resp.Versions = page.Versions
		} else {
			resp.Versions = append(resp.Versions, page.Versions...)
		}
		if resp.Count += page.Count; full && req.StopAtLimit {
			cursor = nil
		}
		if more = cursor != nil && !full; more && !req.CountOnly {
			size += page.SizeVT() + mergeBytes/64 // so that empty pages end it too
			more = page.Partial && size < mergeBytes
		}
		if more && c.patience == Hurried {
			return nil, replica.ErrWouldWait
		}
	}
	if resp.Info = rd.finish(); t != nil {
		resp.Transaction = rd.transaction()
	}
	if cursor != nil {
		cursor.Timestamp = resp.Info.Timestamp
		c.router.Store.InUse.Hold(rd.snapshot.Timestamp)
	}
	resp.Cursor, err = cursor.MarshalVT()
	return resp, err
}

// edge returns the bound at which a read begins or, with far, ends.
func edge(read *peerpb.Read, far bool) *[]byte {
	if read.Reverse != far {
		return &read.End
	}
	return &read.Start
}

// parseCursor returns nil for the first page.
func parseCursor(data []byte, span *kvpb.Span) (*peerpb.Cursor, error) {
	if len(data) == 0 {
		return nil, nil
	}
	cursor := new(peerpb.Cursor)
	if cursor.UnmarshalVT(data) != nil || cursor.Timestamp == 0 || len(cursor.Key) == 0 ||
		!kvpb.Holds(span.GetStart(), span.GetEnd(), cursor.Key) && !bytes.Equal(cursor.Key, span.GetEnd()) {
		return nil, kvpb.Invalid("the cursor is damaged, or belongs to another span")
	}
	return cursor, nil
}
