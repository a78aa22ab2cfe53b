package hlc

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestAgeCountsFromTheFastestClockEvenAfterItIsCorrected(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		slow, fast := c.nodes[0], c.nodes[1]
		want := func(why string, ts Timestamp, age time.Duration) {
			c.Helper()
			age += min(age/20, maxOffset) // the clocks that measured it may have run slow
			if got := slow.Age(ts); got < age || got > age+10*ms {
				c.Errorf("%s: the age is %v, want %v or a little more", why, got, age)
			}
		}
		want("from before it served", slow.Clock().Physical().Add(-time.Hour), time.Hour+maxOffset)
		fast.wall.SetSkew(300 * ms)
		c.run(time.Second)
		issued := fast.Clock().Physical()
		want("just issued", issued, 0)

		fast.wall.SetSkew(0)
		c.run(time.Minute)
		want("issued before the correction", issued, time.Minute)
		want("issued after it", fast.Clock().Physical(), 0)

		fast.wall.SetSkew(300 * ms)
		c.run(time.Second)
		issued, fast.cutOff = fast.Clock().Physical(), true
		c.run(time.Minute)
		want("issued by a member that is now silent", issued, time.Minute)
	})
}

func TestAgeAllowsForAClockThatIsKnownOnlyByItsStamps(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		n := c.nodes[0]
		c.run(time.Second)
		n.cutOff = true
		relayed := n.Clock().Physical().Add(300 * ms)
		if _, err := n.Clock().Update(relayed); err != nil {
			c.Fatal(err)
		}
		if c.run(250 * ms); n.Age(relayed) < 250*ms {
			c.Errorf("the age is %v after 250ms", n.Age(relayed))
		}
	})
}

func TestPeaksNeverForgetAFasterClock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var history peaks
	var issued []peak // each timestamp, with its clock's offset
	for i := range 2000 {
		// Falling, with noise, so that the history fills up.
		boot, offset := time.Duration(i)*tickInterval, time.Hour+time.Duration(random.IntN(20)-i%500)*ms
		history, issued = history.with(boot, offset), append(issued, peak{fromEpoch(boot + offset), offset})
		earlier := issued[random.IntN(len(issued))]
		if history.latest(earlier.until, boot) < fromEpoch(boot+earlier.offset) || len(history) > maxPeaks {
			t.Fatalf("step %d: %v is not covered by %v", i, earlier, history)
		}
	}
}
