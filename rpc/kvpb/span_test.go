package kvpb

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetsOfSpansAgreeWithTheirKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	keys := [][]byte{nil, []byte("a"), []byte("a\x00"), []byte("b"), []byte("c"), []byte("d")}
	draw := func() (spans []*Span) {
		for range random.IntN(4) {
			spans = append(spans, &Span{Start: keys[random.IntN(len(keys))], End: keys[random.IntN(len(keys))]})
		}
		return spans
	}
	holds := func(spans []*Span, key []byte) bool {
		return slices.ContainsFunc(spans, func(s *Span) bool { return s.Holds(key) })
	}
	for range 5000 {
		x, y := draw(), draw()
		a, b, shared := Union(x), Union(y), false
		for _, key := range keys {
			if shared = shared || holds(x, key) && holds(y, key); holds(a, key) != holds(x, key) {
				t.Fatalf("the union of %v is %v", x, a)
			}
			if len(b) > 0 && holds(a.Within(b[0]), key) != (holds(x, key) && b[0].Holds(key)) {
				t.Fatalf("%v within %v is %v", a, b[0], a.Within(b[0]))
			}
		}
		if a.Overlaps(b) != shared {
			t.Fatalf("%v and %v overlap: %v", a, b, shared)
		}
	}
}
