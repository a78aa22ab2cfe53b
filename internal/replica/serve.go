package replica

import (
	"context"
	"errors"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Serve answers a request from a gateway. Unless wait is set, one that cannot be
// answered at once gets nil.
func (s *Store) Serve(ctx context.Context, req *peerpb.RangeRequest, wait bool) *peerpb.RangeResponse {
	resp := new(peerpb.RangeResponse)
	var err error
	r := s.Replica(req.RangeId)
	switch {
	case req.Survey != nil:
		resp.Ranges = s.survey(req.Survey)
	case req.InUse:
		resp.InUse = uint64(s.InUse.Oldest())
	case req.RangeId == 0 && req.AwaitClosed == nil:
	case r != nil && req.Read != nil:
		if resp.Page, err = r.Read(ctx, req.Read, wait); errors.Is(err, ErrWouldWait) {
			return nil
		}
	case !wait:
		return nil
	case req.AwaitClosed != nil:
		s.AwaitClosed(ctx, state.UserSpace, kvpb.Spans{req.AwaitClosed.Span()}, hlc.Timestamp(req.AwaitClosed.Timestamp))
	case r == nil:
		err = kvpb.Unavailable("node %d has no replica of range %d", s.Node, req.RangeId)
	case req.Write != nil:
		resp.Result, err = r.Write(ctx, req.Write)
	case req.Transfer != nil:
		err = r.Transfer(ctx, req.Transfer)
	case req.Collect != 0:
		resp.Collected, _, err = r.Collect(ctx, hlc.Timestamp(req.Collect))
	case req.Move != nil:
		err = r.Intend(req.Move)
	default:
		resp.Checksum, err = r.Checksum(ctx, req.ChecksumAt)
	}
	if resp.Error = kvpb.AsError(err); r != nil && r.Descriptor().Generation > req.Generation {
		resp.Range = r.Descriptor()
	}
	return resp
}

func (s *Store) survey(of *peerpb.Survey) (infos []*peerpb.RangeInfo) {
	if of.Space != 0 {
		if r := s.Holding(state.Place{Space: mvcc.Space(of.Space), Key: of.Key, Before: of.Before}); r != nil {
			infos = append(infos, r.Info())
		}
		return infos
	}
	for _, r := range s.Replicas() {
		infos = append(infos, r.Info())
	}
	return infos
}
