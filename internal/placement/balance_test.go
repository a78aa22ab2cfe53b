package placement

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func TestBalancingEvensOutAndThenRests(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 300 {
		nodes := Nodes{}
		for node := range 3 + random.Uint64N(6) {
			nodes[node+1] = Serving
		}
		var ranges []*peerpb.RangeInfo
		for id := range 1 + random.Uint64N(200) { // as after splits, on the first three nodes
			ranges = append(ranges, &peerpb.RangeInfo{Range: &peerpb.Descriptor{Id: id, Voters: []uint64{1, 2, 3}}, Leader: 1, Pinned: id == 0})
		}
		moves := 0
		for orders := Balance(ranges, nodes, want3); len(orders) > 0; orders = Balance(ranges, nodes, want3) {
			for _, o := range orders {
				r := ranges[o.Request.RangeId]
				if move := o.Request.Move; move != nil {
					r.Range.Voters[slices.Index(r.Range.Voters, move.From)] = move.To
					moves++
				} else {
					r.Leader = o.Request.Transfer.Node
				}
				if !slices.Contains(r.Range.Voters, r.Leader) || len(slices.Compact(slices.Sorted(slices.Values(r.Range.Voters)))) != want3 {
					t.Fatalf("%v led to %v", o, r)
				}
			}
		}
		replicas, leases := nodes.noLoad(), nodes.noLoad()
		for _, r := range ranges {
			leases[r.Leader]++
			for _, node := range r.Range.Voters {
				replicas[node]++
			}
		}
		spread := func(l load) int {
			return slices.Max(slices.Collect(maps.Values(l))) - slices.Min(slices.Collect(maps.Values(l)))
		}
		if needed := want3*len(ranges) - replicas[1] - replicas[2] - replicas[3]; spread(replicas) > 1 || spread(leases) > 1 || moves > needed+len(nodes) || ranges[0].Leader != 1 {
			t.Fatalf("%d ranges: %d moves, of which %d were needed, left the replicas %v and the leases %v", len(ranges), moves, needed, replicas, leases)
		}
	}
}
