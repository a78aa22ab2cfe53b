package hlc

import (
	"slices"
	"testing"
	"time"
)

// observe gives n a sample of a peer with the given offset, received just now.
func (n *node) observe(peer uint64, offset, roundTrip time.Duration) {
	now := n.wall.Boot()
	n.Observe(peer, Sample{n.wall.Wall().Add(offset - roundTrip/2), now - roundTrip, now})
}

func TestOffsets(t *testing.T) {
	simulate(t, make([]time.Duration, 3), func(c *cluster) {
		n := c.nodes[0]
		want := func(offsets ...Offset) {
			c.Helper()
			if got := n.Offsets(); !slices.Equal(got, offsets) {
				c.Errorf("got %v, want %v", got, offsets)
			}
		}
		n.observe(7, 0, ms) // not a member
		want()

		n.observe(2, 100*ms, 10*ms)
		want(Offset{2, 100 * ms, 5 * ms, 0, true})

		time.Sleep(time.Second)
		n.wall.SetSkew(time.Hour)
		n.observe(2, 0, 200*ms)                        // slow
		n.Observe(2, Sample{time.Now(), -ms, -ms})     // overtaken
		n.Observe(2, Sample{time.Now(), 2 * day, day}) // received before it was sent
		want(Offset{2, 100*ms - time.Hour, 5 * ms, time.Second, true})

		n.wall.SetSkew(0)
		time.Sleep(sampleLifetime)
		want(Offset{2, 100 * ms, 5 * ms, time.Second + sampleLifetime, false})

		n.observe(2, 0, 200*ms)
		want(Offset{2, 0, 100 * ms, 0, false})
	})
}

func TestSlowRoundTripsAreNoEvidence(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		n := c.nodes[0]
		n.cutOff = true
		for range 40 {
			n.observe(2, time.Hour, 101*ms)
			n.observe(3, time.Hour, 101*ms)
			c.run(100 * ms)
		}
		c.await(0, Unverified, n)
		c.wantNeverRemoved(n)
	})
}
