package gateway

import (
	"bytes"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func (c *call) get(req *kvpb.GetRequest) (*kvpb.GetResponse, error) {
	page, info, err := c.read(&peerpb.Read{Kind: peerpb.Read_GET, Start: req.Key}, req.Options, nil)
	if err != nil {
		return nil, err
	}
	return &kvpb.GetResponse{Found: page.Version != 0, Value: page.Value, Timestamp: page.Version, Info: info}, nil
}

func (c *call) scan(req *kvpb.ScanRequest) (*kvpb.ScanResponse, error) {
	cursor, err := parseCursor(req.Cursor, req.Span)
	if err != nil {
		return nil, err
	}
	kind := peerpb.Read_SCAN
	if req.CountOnly {
		kind = peerpb.Read_COUNT
	}
	resp := new(kvpb.ScanResponse)
	for {
		read := &peerpb.Read{Kind: kind, Start: req.Span.GetStart(), End: req.Span.GetEnd(), Reverse: req.Reverse, KeysOnly: req.KeysOnly}
		if req.Limit != 0 {
			read.MaxItems = req.Limit - resp.Count
		}
		page, info, err := c.read(read, req.Options, cursor)
		if err != nil {
			return nil, err
		}
		if resp.Info == nil {
			resp.Info = info
		}
		resp.Versions, resp.Count, cursor = page.Versions, resp.Count+page.Count, page.Next
		if !req.CountOnly || cursor == nil || resp.Count == req.Limit && req.Limit != 0 {
			resp.Cursor, err = cursor.MarshalVT()
			return resp, err
		}
	}
}

func (c *call) history(req *kvpb.HistoryRequest) (*kvpb.HistoryResponse, error) {
	cursor, err := parseCursor(req.Cursor, req.Span)
	if err != nil {
		return nil, err
	}
	page, info, err := c.read(&peerpb.Read{
		Kind: peerpb.Read_HISTORY, Start: req.Span.GetStart(), End: req.Span.GetEnd(), From: req.From, To: req.To, MaxItems: req.Limit,
	}, req.Options, cursor)
	if err != nil {
		return nil, err
	}
	next, err := page.Next.MarshalVT()
	return &kvpb.HistoryResponse{Versions: page.Versions, Cursor: next, Info: info}, err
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
