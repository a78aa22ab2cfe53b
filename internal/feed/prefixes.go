package feed

import (
	"slices"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// prefixes rules out most keys that are in none of its spans, by hashing. A search of
// the tree would cost each write a cache miss for each level.
type prefixes struct {
	spans   map[string]int // how many have each prefix
	ofSize  map[int]int    // how many have a prefix of each length
	lengths []int          // the keys of ofSize, in order
}

// prefixOf returns what all the keys of a span begin with.
func prefixOf(span *kvpb.Span) string {
	start, end := span.GetStart(), span.GetEnd()
	n := 0
	for n < min(len(start), len(end)) && start[n] == end[n] {
		n++
	}
	if n < len(start) && n+1 == len(end) && start[n]+1 == end[n] {
		n++
	}
	return string(start[:n])
}

// count adds a span with 1, and takes it away with -1.
func (p *prefixes) count(span *kvpb.Span, delta int) {
	prefix := prefixOf(span)
	if p.spans[prefix] += delta; p.spans[prefix] == 0 {
		delete(p.spans, prefix)
	}
	i, listed := slices.BinarySearch(p.lengths, len(prefix))
	if p.ofSize[len(prefix)] += delta; !listed {
		p.lengths = slices.Insert(p.lengths, i, len(prefix))
	} else if p.ofSize[len(prefix)] == 0 {
		p.lengths = slices.Delete(p.lengths, i, i+1)
	}
}

func (p *prefixes) mayHold(key []byte) bool {
	return slices.ContainsFunc(p.lengths, func(n int) bool { return n <= len(key) && p.spans[string(key[:n])] > 0 })
}
