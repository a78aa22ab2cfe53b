package routing

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Survey asks every node in service for its replicas, and returns the latest word
// on each range, in order. See [state.Complete] for whether that is all of them.
func (r *Router) Survey(ctx context.Context) []*peerpb.RangeInfo {
	return r.survey(ctx, new(peerpb.Survey))
}

func (r *Router) survey(ctx context.Context, of *peerpb.Survey) []*peerpb.RangeInfo {
	req := &peerpb.RangeRequest{Survey: of}
	reports := map[uint64][]*peerpb.RangeInfo{}
	for _, answer := range append(r.Peers.CallAll(ctx, req), r.Store.Serve(ctx, req, true)) {
		for _, info := range answer.Ranges {
			reports[info.Range.Id] = append(reports[info.Range.Id], info)
		}
	}
	var ranges []*peerpb.RangeInfo
	for _, infos := range reports {
		ranges = append(ranges, merge(infos))
	}
	slices.SortFunc(ranges, func(a, b *peerpb.RangeInfo) int { return state.CompareRanges(a.Range, b.Range) })
	return ranges
}

// merge combines what a range's replicas say of it.
func merge(infos []*peerpb.RangeInfo) *peerpb.RangeInfo {
	newest := slices.MaxFunc(infos, func(a, b *peerpb.RangeInfo) int {
		return cmp.Or(cmp.Compare(a.Range.Generation, b.Range.Generation), cmp.Compare(a.Frontier, b.Frontier))
	})
	led := slices.MaxFunc(infos, func(a, b *peerpb.RangeInfo) int {
		return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Leader, b.Leader))
	})
	merged := &peerpb.RangeInfo{Range: newest.Range, Bytes: newest.Bytes, Frontier: newest.Frontier, Term: led.Term, Leader: led.Leader}
	settled := 0
	for _, info := range infos {
		if info.Settled && info.Range.Generation == newest.Range.Generation {
			settled++
		}
		if info.Term == led.Term {
			merged.Pinned, merged.Move = merged.Pinned || info.Pinned, cmp.Or(merged.Move, info.Move)
		}
	}
	merged.Settled = settled > len(newest.Range.Voters)/2
	return merged
}
