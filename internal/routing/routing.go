// Package routing finds the range that holds a key, and takes a request to its
// leader. All that it knows is a hint: a range checks each request itself, and a
// refusal makes the router look again.
package routing

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-kv/tidemark/internal/cluster"
	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// lookups is how many ranges are looked for at a time. Whoever waits for a turn
// may find that its range has been found meanwhile.
const lookups = 8

// Router routes one node's requests.
type Router struct {
	Store *replica.Store
	Peers *cluster.Peers

	// known holds other nodes' word on ranges, disjoint and in order. It is replaced whole.
	known    atomic.Pointer[[]*peerpb.RangeInfo]
	learning sync.Mutex // held to replace it
	looking  *semaphore.Weighted
}

// New returns a router.
func New(store *replica.Store, peers *cluster.Peers) *Router {
	r := &Router{Store: store, Peers: peers, looking: semaphore.NewWeighted(lookups)}
	r.known.Store(new([]*peerpb.RangeInfo))
	return r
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
	target, err := r.Locate(ctx, place, wait)
	if err != nil {
		return nil, target, err
	}
	req.RangeId, req.Generation = target.Range.Id, target.Range.Generation
	var resp *peerpb.RangeResponse
	if target.Leader == r.Peers.ID || reach == Here {
		resp = r.Store.Serve(ctx, req, wait)
	} else if wait {
		resp, err = r.Peers.Call(ctx, target.Leader, req)
	}
	if err == nil && resp == nil {
		return nil, target, replica.ErrWouldWait
	}
	err = cmp.Or(err, resp.GetError().Err())
	split := resp.GetRange() != nil && !bytes.Equal(resp.Range.End, target.Range.End)
	if split || err != nil && kvpb.AsError(err).Retryable() {
		r.replace(target.Range)
	}
	if split && wait {
		r.lookUp(ctx, place) // this node's own replica may be far behind
	}
	return resp, target, err
}

// Post sends a RESOLVE to its leader with no wait and no answer, and reports whether
// it could.
func (r *Router) Post(place state.Place, cmd *peerpb.Command) bool {
	t, err := r.Locate(context.Background(), place, false)
	if err == nil && t.Leader == r.Peers.ID {
		return r.Store.Post(t.Range.Id, cmd)
	}
	return err == nil && r.Peers.Send(t.Leader, &peerpb.RaftMessage{RangeId: t.Range.Id, Post: cmd})
}

// Call has a node, which may be this one, serve a request.
func (r *Router) Call(ctx context.Context, node uint64, req *peerpb.RangeRequest) (resp *peerpb.RangeResponse, err error) {
	if node == r.Peers.ID {
		resp = r.Store.Serve(ctx, req, true)
	} else {
		resp, err = r.Peers.Call(ctx, node, req)
	}
	return resp, cmp.Or(err, resp.GetError().Err())
}

// Locate returns the range that is thought to hold a place, and its leader.
func (r *Router) Locate(ctx context.Context, place state.Place, wait bool) (Target, error) {
	info := r.cached(place)
	// A replica that knows of no leader may have been removed.
	if local := r.Store.Holding(place); local != nil {
		if t := (Target{local.Descriptor(), local.Leader()}); t.Leader != 0 && place.In(t.Range) && t.Range.Generation >= info.GetRange().GetGeneration() {
			return t, nil
		}
	}
	if info == nil && !wait {
		return Target{}, replica.ErrWouldWait
	}
	if info == nil {
		info = r.lookUp(ctx, place)
	}
	t, self := Target{info.GetRange(), info.GetLeader()}, r.Peers.ID
	switch {
	case t.Range == nil:
		return t, kvpb.Unavailable("%s reaches no node that holds the key's range", r.Peers.Name(self))
	case t.Leader == 0:
		return t, kvpb.Unavailable("%s knows of no leader for range %d: an election is under way, or a majority of its replicas is out of reach", r.Peers.Name(self), t.Range.Id)
	}
	return t, nil
}

func (r *Router) cached(place state.Place) *peerpb.RangeInfo {
	info, _ := state.Find(*r.known.Load(), (*peerpb.RangeInfo).GetRange, place)
	return info
}

// lookUp asks every node for the range that holds a place. It returns nil if none does.
func (r *Router) lookUp(ctx context.Context, place state.Place) *peerpb.RangeInfo {
	if r.looking.Acquire(ctx, 1) != nil {
		return nil
	}
	defer r.looking.Release(1)
	if info := r.cached(place); info != nil {
		return info
	}
	found := r.survey(ctx, &peerpb.Survey{Space: uint32(place.Space), Key: place.Key, Before: place.Before})
	// A range may have split while it was being described.
	if found = slices.DeleteFunc(found, func(info *peerpb.RangeInfo) bool { return !place.In(info.Range) }); len(found) == 0 {
		return nil
	}
	// A range's generation is above that which its parent had before the split.
	info := slices.MaxFunc(found, func(a, b *peerpb.RangeInfo) int { return cmp.Compare(a.Range.Generation, b.Range.Generation) })
	if info.Leader != 0 {
		r.replace(info.Range, info)
	}
	return info
}

// replace forgets what is known of a range's keys, and adds news of it, if any.
func (r *Router) replace(d *peerpb.Descriptor, news ...*peerpb.RangeInfo) {
	r.learning.Lock()
	defer r.learning.Unlock()
	known := slices.DeleteFunc(slices.Clone(*r.known.Load()), func(old *peerpb.RangeInfo) bool { return state.Overlap(old.Range, d) })
	i, _ := slices.BinarySearchFunc(known, d, func(old *peerpb.RangeInfo, d *peerpb.Descriptor) int { return state.CompareRanges(old.Range, d) })
	r.known.Store(new(slices.Insert(known, i, news...)))
}
