package hlc

import (
	"math/rand/v2"
	"testing"
	"time"
)

// napper is a machine on which each reading takes a while, and now and then much longer.
type napper struct {
	random            *rand.Rand
	mono, slept, step time.Duration
	bootReadings      int
}

func (n *napper) Wall() time.Time { return time.Unix(0, int64(n.mono+n.slept+n.step)) }

func (n *napper) Mono() time.Duration {
	if n.mono += time.Duration(n.random.IntN(2000)); n.random.IntN(10) == 0 {
		n.mono += 3 * time.Millisecond
	}
	return n.mono
}

func (n *napper) Boot() time.Duration {
	n.bootReadings++
	return n.Mono() + n.slept
}

func TestTheBootClockCountsEverySleepWithFewSystemCalls(t *testing.T) {
	const readings = 100_000
	n := &napper{random: rand.New(rand.NewPCG(1, 2)), slept: time.Hour}
	var s sleep
	var last time.Duration
	for i := range readings {
		n.mono += time.Duration(n.random.IntN(10_000))
		switch nap := time.Duration(n.random.Int64N(int64(time.Second))); n.random.IntN(1000) {
		case 0:
			n.slept += nap
		case 1:
			n.step += nap - time.Second/2
		case 2:
			n.slept, n.step, n.mono = n.slept+nap, n.step-nap, n.mono+leadsLast
		}
		want := n.mono + n.slept
		got := s.boot(n, sinceEpoch(n.Wall()), n.mono)
		if got < last || got > want || got < want-2*leadSlack {
			t.Fatalf("reading %d is %v, after %v; the machine's is %v", i, got, last, want)
		}
		last = got
	}
	if n.bootReadings > readings/20 {
		t.Errorf("%d of %d readings made a system call", n.bootReadings, readings)
	}
}
