package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// The most replicas that are moving at a time, and leases that are moved at once.
const (
	maxMoves     = 16
	maxTransfers = 64
)

// Order is a request for the leader of a range.
type Order struct {
	Leader  uint64
	Request *peerpb.RangeRequest
}

// load counts what each serving node has.
type load map[uint64]int

func (n Nodes) noLoad() load {
	l := load{}
	for node, standing := range n {
		if standing == Serving {
			l[node] = 0
		}
	}
	return l
}

func (l load) add(node uint64, n int) {
	if _, serving := l[node]; serving {
		l[node] += n
	}
}

// shift offers pairs of nodes that differ by two or more, the widest first, until
// one is taken, and counts that. Each shift lowers the sum of the squares of the
// counts, so shifting comes to rest.
func (l load) shift(take func(from, to uint64) bool) bool {
	nodes := slices.SortedFunc(maps.Keys(l), func(a, b uint64) int { return cmp.Or(cmp.Compare(l[a], l[b]), cmp.Compare(a, b)) })
	for _, from := range slices.Backward(nodes) {
		for _, to := range nodes {
			if l[from]-l[to] >= 2 && take(from, to) {
				l[from]--
				l[to]++
				return true
			}
		}
	}
	return false
}

// Balance returns the next orders that even out the serving nodes' replicas and
// leases. A range gets at most one, and none while it needs repair.
func Balance(ranges []*peerpb.RangeInfo, nodes Nodes, want int) (orders []Order) {
	replicas, leases, moving := nodes.noLoad(), nodes.noLoad(), 0
	var free []*peerpb.RangeInfo
	for _, r := range ranges {
		leases.add(r.Leader, 1)
		holders := map[uint64]bool{}
		for _, id := range slices.Concat(r.Range.Voters, r.Range.Learners) {
			holders[replica.NodeOf(id)] = true
		}
		if r.Move != nil { // it counts as done
			delete(holders, r.Move.From)
			holders[r.Move.To] = true
		}
		for node := range holders {
			replicas.add(node, 1)
		}
		if r.Move != nil || len(r.Range.Learners) > 0 {
			moving++
		} else if r.Leader != 0 && nodes.content(r.Range, want) {
			free = append(free, r)
		}
	}
	// give orders the smallest range that fits, which is the cheapest to copy.
	slices.SortStableFunc(free, func(a, b *peerpb.RangeInfo) int { return cmp.Compare(a.Bytes, b.Bytes) })
	give := func(req *peerpb.RangeRequest, fits func(*peerpb.RangeInfo) bool) bool {
		i := slices.IndexFunc(free, fits)
		if i >= 0 {
			req.RangeId = free[i].Range.Id
			orders, free = append(orders, Order{free[i].Leader, req}), slices.Delete(free, i, i+1)
		}
		return i >= 0
	}
	has := func(r *peerpb.RangeInfo, node uint64) bool { return replica.ReplicaOn(r.Range, node) != 0 }
	canPass := func(from, to uint64) func(*peerpb.RangeInfo) bool {
		return func(r *peerpb.RangeInfo) bool { return r.Leader == from && from != to && !r.Pinned && has(r, to) }
	}
	pass := func(from, to uint64) bool {
		return give(&peerpb.RangeRequest{Transfer: &peerpb.Transfer{Node: to}}, canPass(from, to))
	}
	// Two nodes may share no range, and a third some with each.
	passOn := func(from, to uint64) bool {
		for via := range leases {
			if slices.ContainsFunc(free, canPass(from, via)) && pass(via, to) {
				return pass(from, via)
			}
		}
		return false
	}
	for len(orders) < maxTransfers && (leases.shift(pass) || leases.shift(passOn)) {
	}
	// A leader's own replica stays, since the move would end with its lease.
	for ; moving < maxMoves && replicas.shift(func(from, to uint64) bool {
		return give(&peerpb.RangeRequest{Move: &peerpb.Move{From: from, To: to}}, func(r *peerpb.RangeInfo) bool {
			return r.Leader != from && has(r, from) && !has(r, to)
		})
	}); moving++ {
	}
	return orders
}
