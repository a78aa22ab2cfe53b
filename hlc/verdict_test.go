package hlc

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// clocksAt returns fresh offsets for nodes 1, 2 and so on, in milliseconds.
func clocksAt(err time.Duration, millis ...time.Duration) []Offset {
	offsets := make([]Offset, len(millis))
	for i, at := range millis {
		offsets[i] = Offset{Node: uint64(i + 1), Offset: at * ms, Error: err, Fresh: true}
	}
	return offsets
}

func TestAgreeing(t *testing.T) {
	for name, c := range map[string]struct {
		offsets []Offset
		want    []uint64
	}{
		"none":                    {nil, nil},
		"all fit":                 {clocksAt(0, 0, 150, -150), []uint64{1, 2, 3}},
		"at the threshold":        {clocksAt(0, 0, 400), []uint64{1, 2}},
		"just past it":            {clocksAt(0, 0, 0, 401), []uint64{1, 2}},
		"errors count in favour":  {clocksAt(10*ms, 0, 0, 420), []uint64{1, 2, 3}},
		"tightest of two":         {clocksAt(0, 0, 300, 450), []uint64{2, 3}},
		"largest before tightest": {clocksAt(0, 2000, 2000, 0, 200, 400), []uint64{3, 4, 5}},
		"a tie goes to low IDs":   {clocksAt(0, 600, 300, 0), []uint64{1, 2}},
		"a tie within the errors": {clocksAt(2*ms, 0, 302, 600), []uint64{1, 2}},
	} {
		if got := Agreeing(c.offsets, Threshold(maxOffset)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// measure returns the clocks as node self sees them, in a random order, each
// wrong by up to its stated error.
func measure(rng *rand.Rand, clocks []Offset, self int, worstError time.Duration) []Offset {
	seen := slices.Clone(clocks)
	for i := range seen {
		seen[i].Offset -= clocks[self].Offset
		if i != self {
			seen[i].Error = time.Duration(rng.Int64N(int64(worstError) + 1))
			seen[i].Offset += time.Duration(rng.Int64N(2*int64(seen[i].Error)+1)) - seen[i].Error
		}
	}
	rng.Shuffle(len(seen), func(i, j int) { seen[i], seen[j] = seen[j], seen[i] })
	return seen
}

func TestNoiseChangesNoVerdict(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	for name, c := range map[string]struct {
		clocks []Offset
		want   []uint64
	}{
		"barely healthy": {clocksAt(0, 0, 0, 400, 400, 200), []uint64{1, 2, 3, 4, 5}},
		"an even spread": {clocksAt(0, 350, 0, -350), []uint64{1, 2}},
	} {
		for i := range 2000 {
			seen := measure(rng, c.clocks, i%len(c.clocks), 50*ms)
			if got := Agreeing(seen, Threshold(maxOffset)); !slices.Equal(got, c.want) {
				t.Fatalf("%s: %v gave %v, want %v", name, seen, got, c.want)
			}
		}
	}
}

func TestEveryNodeFindsTheSameSet(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 0))
	for range 1000 {
		millis := make([]time.Duration, 2+rng.IntN(6))
		for i := range millis {
			millis[i] = 100 * time.Duration(rng.IntN(12)) // coarse, to make ties common
		}
		clocks := clocksAt(0, millis...)
		want := Agreeing(clocks, Threshold(maxOffset))
		for self := range clocks {
			if got := Agreeing(measure(rng, clocks, self, 0), Threshold(maxOffset)); !slices.Equal(got, want) {
				t.Fatalf("%v: node %d finds %v, not %v", clocks, self+1, got, want)
			}
		}
	}
}

func TestVerdictNeedsAMajorityOfAllMembers(t *testing.T) {
	const self = 9
	for name, c := range map[string]struct {
		members int
		peers   []Offset
		want    verdict
	}{
		"alone":                {1, nil, agreed},
		"two of three":         {3, clocksAt(0, 100), agreed},
		"one against one":      {3, clocksAt(0, 2000), undecided},
		"one against two":      {3, clocksAt(0, 2000, 2000), outvoted},
		"half is no majority":  {4, clocksAt(0, 2000, 2000), undecided},
		"stale is no evidence": {3, []Offset{{Node: 1}, {Node: 2}}, undecided},
	} {
		if got := judge(self, c.members, c.peers, Threshold(maxOffset)); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
