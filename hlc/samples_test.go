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

func TestLead(t *testing.T) {
	simulate(t, make([]time.Duration, 3), func(c *cluster) {
		n := c.nodes[0]
		want := func(why string, lead time.Duration, counted ...uint64) {
			c.Helper()
			if got := n.Lead(func(node uint64) bool { return slices.Contains(counted, node) }); got != lead {
				c.Errorf("%s: lead %v, want %v", why, got, lead)
			}
		}
		n.observe(2, 100*ms, 10*ms)
		want("the error is included", 105*ms, 1, 2)
		want("a member never measured", maxOffset, 2, 3)
		n.observe(3, -100*ms, 10*ms)
		want("a slow peer", 0, 3)
		n.observe(3, time.Hour, 10*ms)
		want("a peer far ahead", maxOffset, 2, 3)
		time.Sleep(time.Minute)
		want("a silent peer", 105*ms, 2)
		n.wall.SetSkew(time.Hour)
		want("a step that was not followed", 105*ms, 2)
	})
}

func TestSampleOfTheSystemClockItself(t *testing.T) {
	src := System()
	s := Sample{Sent: src.Boot(), Wall: src.Wall(), Received: src.Boot()}
	if o := s.Offset(NewSkewed(src, time.Hour)); (o.Offset + time.Hour).Abs() > o.Error+100*ms {
		t.Errorf("got %v, want about -1h", o)
	}
}
