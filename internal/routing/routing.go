// Package routing finds the range that holds a key, and takes a request to its
// leader. All that it knows is a hint: a range checks each request itself, and a
// refusal makes the router look again.
package routing

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// surveyTimeout is how long a frozen node can hold up a survey.
const surveyTimeout = 250 * time.Millisecond

// Router routes one node's requests.
type Router struct {
	Store *replica.Store
	Peers *cluster.Peers

	// known is the last survey, for ranges that have no replica here.
	known   atomic.Pointer[[]*peerpb.RangeInfo]
	surveys singleflight.Group
}

// Target is where a request went.
type Target struct {
	Range  *peerpb.Descriptor
	Leader uint64
}

// Reach is how far a request may go.
type Reach int

const (
	// AtOnce stays on this node, and fails with [replica.ErrWouldWait] rather than wait.
	AtOnce Reach = iota
	// Here stays on this node.
	Here
	// Anywhere goes to the leader.
	Anywhere
)

// Send makes one attempt to have the leader of a place's range serve a request.
func (r *Router) Send(ctx context.Context, place state.Place, req *peerpb.RangeRequest, reach Reach) (*peerpb.RangeResponse, Target, error) {
	wait := reach != AtOnce
	target, err := r.locate(ctx, place, wait)
	if err != nil {
		return nil, target, err
	}
	req.RangeId = target.Range.Id
	var resp *peerpb.RangeResponse
	if target.Leader == r.Peers.ID || reach == Here {
		resp = r.Store.Serve(ctx, req, wait)
	} else if wait {
		resp, err = r.Peers.Call(ctx, target.Leader, req)
	}
	if err == nil && resp == nil {
		return nil, target, replica.ErrWouldWait
	}
	if err = cmp.Or(err, resp.GetError().Err()); err != nil {
		r.known.Store(nil)
	}
	return resp, target, err
}

func (r *Router) locate(ctx context.Context, place state.Place, wait bool) (t Target, _ error) {
	if local := r.Store.Holding(place); local != nil {
		t = Target{local.Descriptor(), local.Leader()}
	} else {
		known := r.known.Load()
		if known == nil && !wait {
			return t, replica.ErrWouldWait
		}
		if known == nil {
			survey, _, _ := r.surveys.Do("", func() (any, error) { return r.Survey(context.WithoutCancel(ctx)), nil })
			known = new(survey.([]*peerpb.RangeInfo))
			r.known.Store(known)
		}
		info, _ := state.Find(*known, (*peerpb.RangeInfo).GetRange, place)
		t = Target{info.GetRange(), info.GetLeader()}
	}
	if t.Leader != 0 {
		return t, nil
	}
	r.known.Store(nil)
	if t.Range == nil {
		return t, kvpb.Unavailable("%s reaches no node that holds the key's range", r.Peers.Name(r.Peers.ID))
	}
	return t, kvpb.Unavailable("%s knows of no leader for range %d: an election is under way, or a majority of its replicas is out of reach", r.Peers.Name(r.Peers.ID), t.Range.Id)
}

// Survey asks every node in service for its replicas, and returns the latest word
// on each range, in order.
func (r *Router) Survey(ctx context.Context) []*peerpb.RangeInfo {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	req := &peerpb.RangeRequest{Ranges: true}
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
		return cmp.Or(cmp.Compare(a.Range.Generation, b.Range.Generation), cmp.Compare(a.Bytes, b.Bytes))
	})
	led := slices.MaxFunc(infos, func(a, b *peerpb.RangeInfo) int {
		return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Leader, b.Leader))
	})
	settled := 0
	for _, info := range infos {
		if info.Settled && info.Range.Generation == newest.Range.Generation {
			settled++
		}
	}
	return &peerpb.RangeInfo{Range: newest.Range, Bytes: newest.Bytes, Term: led.Term, Leader: led.Leader, Settled: settled > len(newest.Range.Voters)/2}
}
