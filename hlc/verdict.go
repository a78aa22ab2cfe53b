package hlc

import (
	"math"
	"slices"
	"time"
)

// Agreeing returns the nodes, in order, of the largest set of clocks that fit
// within threshold of each other, and the tightest such set if there are
// several. The caller includes itself as a zero offset. Every offset given
// counts, so leave out those that are not fresh.
//
// Clocks fit if they might, given their errors. Sets that the errors cannot tell
// apart are equally tight, and the one with the lowest node IDs wins. Otherwise
// noise could make the nodes at both ends of an even spread each defer to the
// other.
func Agreeing(offsets []Offset, threshold time.Duration) []uint64 {
	var largest []group
	for _, lowest := range offsets {
		g := groupFrom(lowest, offsets, threshold)
		switch {
		case len(largest) == 0 || len(g.nodes) > len(largest[0].nodes):
			largest = []group{g}
		case len(g.nodes) == len(largest[0].nodes):
			largest = append(largest, g)
		}
	}
	tightest := time.Duration(math.MaxInt64)
	for _, g := range largest {
		tightest = min(tightest, g.mostSpread)
	}
	var winner []uint64
	for _, g := range largest {
		if g.leastSpread <= tightest && (winner == nil || slices.Compare(g.nodes, winner) < 0) {
			winner = g.nodes
		}
	}
	return winner
}

// group is a set of clocks, with bounds on the distance between its extremes.
type group struct {
	nodes                   []uint64
	leastSpread, mostSpread time.Duration
}

// groupFrom returns the clocks that might lie in the window of width threshold
// that begins at the top of lowest's error. Any set that fits is within one such
// group.
func groupFrom(lowest Offset, offsets []Offset, threshold time.Duration) group {
	var g group
	start := lowest.Offset + lowest.Error
	highestBottom, highestTop, lowestBottom := start, start, start
	for _, o := range offsets {
		bottom, top := o.Offset-o.Error, o.Offset+o.Error
		if top < start || bottom > start+threshold {
			continue
		}
		g.nodes = append(g.nodes, o.Node)
		highestBottom, highestTop = max(highestBottom, bottom), max(highestTop, top)
		lowestBottom = min(lowestBottom, bottom)
	}
	slices.Sort(g.nodes)
	g.leastSpread, g.mostSpread = highestBottom-start, highestTop-lowestBottom
	return g
}

// verdict is what the members' clocks say about this node's.
type verdict int

const (
	undecided verdict = iota // no majority agrees, with this node or without
	agreed                   // a majority agrees, this node included
	outvoted                 // a majority agrees, and leaves this node out
)

// judge gives the verdict on self, one of members, from its peers' offsets.
func judge(self uint64, members int, peers []Offset, threshold time.Duration) verdict {
	clocks := []Offset{{Node: self}}
	for _, o := range peers {
		if o.Fresh {
			clocks = append(clocks, o)
		}
	}
	switch set := Agreeing(clocks, threshold); {
	case len(set) <= members/2:
		return undecided
	case slices.Contains(set, self):
		return agreed
	}
	return outvoted
}
