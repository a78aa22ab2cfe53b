package placement

import (
	"maps"
	"slices"

	"github.com/tidemark-kv/tidemark/internal/replica"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Standing is what to make of a node.
type Standing int

const (
	// Away nodes keep their replicas, since they may be back soon. So does one that
	// this node has not heard of yet, and one whose disk is full.
	Away Standing = iota
	// Serving nodes take new ones.
	Serving
	// Dead nodes lose theirs where another node can take over.
	Dead
	// Leaving nodes lose theirs even where none can.
	Leaving
)

// Nodes gives each member's standing.
type Nodes map[uint64]Standing

func (n Nodes) stays(node uint64) bool { return n[node] != Dead && n[node] != Leaving }

func (n Nodes) staying() int { return count(slices.Collect(maps.Keys(n)), n.stays) }

// Step is a change to one node's replica, or the handing over of the lease to it.
// Its Node is 0 if there is nothing to do now.
type Step struct {
	Node     uint64
	Change   replica.Change
	HandOver bool
}

// Range is what a leader knows of its range.
type Range struct {
	ID        uint64
	Leader    uint64
	Followers []replica.Follower
	// Want is how many voters it should have, given as many nodes.
	Want int
	// Move is what the balancer has asked for, or nil.
	Move *peerpb.Move
}

// candidates returns the nodes in the order in which they are offered a replica.
// Ranges begin at different ones, so that a dead node's are spread.
func (r Range) candidates(nodes Nodes) []uint64 {
	ids := slices.Sorted(maps.Keys(nodes))
	first := int(r.ID % uint64(len(ids)))
	return slices.Concat([]uint64{r.Move.GetTo()}, ids[first:], ids[:first])
}

// Next returns the leader's next step. A range grows before it shrinks, so it is
// never short of a copy by our doing. A new replica starts as a learner, so that
// no write waits while it catches up.
func Next(rg Range, nodes Nodes) Step {
	if rg.Move != nil {
		nodes = maps.Clone(nodes)
		nodes[rg.Move.From] = Leaving
	}
	replicas := append(slices.Clone(rg.Followers), replica.Follower{Node: rg.Leader, Voter: true, CaughtUp: true})
	staying := count(replicas, func(r replica.Follower) bool { return r.Voter && nodes.stays(r.Node) })
	for _, r := range replicas {
		if !r.Voter && (staying >= rg.Want || !nodes.stays(r.Node)) {
			return Step{Node: r.Node, Change: replica.Remove}
		}
	}
	if staying < rg.Want {
		if step := grow(rg, replicas, nodes, rg.Want-staying); step.Node != 0 {
			return step
		}
	}
	return shrink(rg, replicas, nodes, staying)
}

func grow(rg Range, replicas []replica.Follower, nodes Nodes, missing int) Step {
	for _, r := range replicas {
		if !r.Voter && r.CaughtUp {
			return Step{Node: r.Node, Change: replica.Promote}
		}
	}
	if count(replicas, func(r replica.Follower) bool { return !r.Voter && nodes[r.Node] == Serving }) >= missing {
		return Step{}
	}
	for _, node := range rg.candidates(nodes) {
		if nodes[node] == Serving && count(replicas, func(r replica.Follower) bool { return r.Node == node }) == 0 {
			return Step{Node: node, Change: replica.AddLearner}
		}
	}
	return Step{}
}

func shrink(rg Range, replicas []replica.Follower, nodes Nodes, staying int) Step {
	possible := min(rg.Want, nodes.staying())
	lagging := slices.DeleteFunc(slices.Clone(replicas), func(r replica.Follower) bool { return r.CaughtUp })
	for _, r := range slices.Concat(lagging, replicas) { // so that of two, the one that lags goes
		var spare bool
		switch nodes[r.Node] {
		case Leaving:
			spare = staying >= max(1, possible)
		case Dead:
			spare = staying >= rg.Want
		default: // a dead node may have come back just as it was replaced
			spare = staying > rg.Want && r.Node != rg.Leader
		}
		if !r.Voter || !spare {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(replicas), func(o replica.Follower) bool { return !o.Voter || o.Node == r.Node })
		if count(others, func(o replica.Follower) bool { return o.CaughtUp }) <= len(others)/2 {
			continue // the rest could not commit without it
		}
		if r.Node != rg.Leader {
			return Step{Node: r.Node, Change: replica.Remove}
		}
		if i := slices.IndexFunc(others, func(o replica.Follower) bool { return o.CanLead() && nodes.stays(o.Node) }); i >= 0 {
			return Step{Node: others[i].Node, HandOver: true}
		}
	}
	return Step{}
}

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
