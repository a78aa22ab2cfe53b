package hlc

import (
	"testing"
	"time"
)

func TestStepRemovesOnlyThatNode(t *testing.T) {
	for _, step := range []time.Duration{2 * time.Second, -2 * time.Second, 8 * time.Hour, 290 * 365 * day, -100 * 365 * day} {
		t.Run(step.String(), func(t *testing.T) {
			simulateServing(t, 5, func(c *cluster) {
				bad, good := c.nodes[0], c.nodes[1:]
				bad.wall.SetSkew(step)
				c.await(tickInterval, Violation, bad)
				_, stores := bad.disk.state()

				c.hold(5*time.Second, Violation, bad)
				wantRefused(c.T, bad.Clock(), mustNow(c, good[0].Clock()), ErrSuspended)
				if _, now := bad.disk.state(); now != stores {
					c.Error("a suspended node stored its mark")
				}
				c.wantOnWallTime(good...)

				bad.wall.SetSkew(0)
				c.hold(probation-2*tickInterval, Violation, bad)
				c.await(200*ms, Serving, bad)
				c.wantOnWallTime(bad)
				c.wantNeverRemoved(good...)
				c.wantNothingAhead(0)
			})
		})
	}
}

func TestRemovalLogsOffsetsAndThreshold(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		n := c.nodes[0]
		n.wall.SetSkew(2 * time.Second)
		c.await(tickInterval, Violation, n)
		c.wantText(n.logText(), "state=clock-violation", "node 2: -2s ±1ms", "node 3: -2s ±1ms", "threshold=400ms")
	})
}

func TestDriftRemovesOnlyThatNode(t *testing.T) {
	for _, perTick := range []time.Duration{5 * ms, -5 * ms} {
		t.Run(perTick.String(), func(t *testing.T) {
			simulateServing(t, 5, func(c *cluster) {
				bad := c.nodes[0]
				for skew := perTick; skew.Abs() <= 2*maxOffset; skew += perTick {
					bad.wall.SetSkew(skew)
					c.step()
					if want := skew.Abs() <= Threshold(maxOffset); bad.state().InService() != want {
						c.Fatalf("at a skew of %v the node is %v", skew, bad.Status())
					}
				}
				bad.wall.SetSkew(0)
				c.await(2*time.Second, Serving, bad)
				c.wantNeverRemoved(c.nodes[1:]...)
				c.wantNothingAhead(Threshold(maxOffset))
			})
		})
	}
}

func TestFastOscillatorLeavesNoTraceOnceCorrected(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		n := c.nodes[0]
		for range 2000 {
			n.machine.drift.Add(int64(5 * ms))
			c.step()
			n.Clock().Physical()
		}
		c.await(0, Violation, n)
		n.wall.SetSkew(-10 * time.Second)
		c.await(2*time.Second, Serving, n)
		c.wantOnWallTime(n)
	})
}

func TestConfirmedStepCostsNoOutage(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		n := c.nodes[0]
		for _, skew := range []time.Duration{300 * ms, 0, -300 * ms, 0} {
			before := n.Clock().Physical()
			n.wall.SetSkew(skew)
			c.step()
			if now := n.Clock().Physical(); now < before {
				c.Errorf("physical time went back from %v to %v", before, now)
			}
			mustNow(c, n.Clock())
			c.hold(time.Second, Serving, n)
			if now, wall := n.Clock().Physical(), FromTime(n.wall.Wall()); now != wall {
				c.Errorf("physical time is %v, and has not followed the wall clock to %v", now, wall)
			}
		}
		c.wantNeverRemoved(c.nodes...)
	})
}

func TestSilenceRemovesNoNodeAndReturnsNone(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		good, bad := c.nodes[0], c.nodes[2]
		bad.wall.SetSkew(2 * time.Second)
		c.await(tickInterval, Violation, bad)
		good.cutOff, bad.cutOff = true, true
		c.await(3*time.Second, Unverified, good)
		c.hold(5*time.Second, Violation, bad)
		bad.wall.SetSkew(0)
		c.hold(5*time.Second, Violation, bad)
		c.wantOnWallTime(good)

		good.cutOff, bad.cutOff = false, false
		c.await(2*time.Second, Serving, c.nodes...)
		c.wantNeverRemoved(good)
	})
}

func TestUnverifiedNodeAbsorbsOnlySmallDifferences(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		n := c.nodes[0]
		n.cutOff = true
		c.await(3*time.Second, Unverified, n)
		n.wall.SetSkew(20 * ms)
		c.hold(time.Second, Unverified, n)
		c.wantOnWallTime(n)

		n.wall.SetSkew(300 * ms)
		c.await(tickInterval, Violation, n)
		c.wantText(n.Status().Reason, "moved by +280ms")
		c.wantNothingAhead(20 * ms)
	})
}

func TestEveryClockStepsForward(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		c.setSkews(8 * time.Hour)
		c.run(2 * time.Second)
		c.await(0, Serving, c.nodes...)
		c.wantOnWallTime(c.nodes...)

		// The timestamps are out, so correcting the clocks means a wait.
		c.setSkews(0)
		c.run(time.Second)
		c.hold(time.Second, Violation, c.nodes...)
		c.wantText(c.nodes[0].Status().Reason, "waiting 7h59m58s", "docs/clocks.md")

		c.setSkews(8 * time.Hour)
		c.await(2*time.Second, Serving, c.nodes...)
	})
}

func TestEveryClockStepsBack(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		c.setSkews(-5 * time.Second)
		c.await(tickInterval, Violation, c.nodes...)
		c.hold(4900*ms, Violation, c.nodes...)
		c.await(200*ms, Serving, c.nodes...)
		c.wantOnWallTime(c.nodes...)
	})
}

func TestStepOfMoreThanADayNeedsARestart(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		c.setSkews(25 * time.Hour)
		c.await(tickInterval, Violation, c.nodes...)
		c.hold(5*time.Second, Violation, c.nodes...)
		c.wantText(c.nodes[0].Status().Reason, "+25h0m0s", "restart")
		c.wantNothingAhead(0)

		for _, n := range c.nodes {
			n.restart(c.T)
		}
		c.await(time.Second, Serving, c.nodes...)
		c.wantOnWallTime(c.nodes...)
	})
}

func TestClusterWakesFromALongSleep(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		for _, n := range c.nodes {
			n.machine.drift.Store(int64(3 * day))
			n.machine.slept.Store(int64(3 * day))
		}
		c.run(2 * time.Second)
		c.await(0, Serving, c.nodes...)
		c.wantOnWallTime(c.nodes...)
	})
}

func TestSingleMemberServesAtOnce(t *testing.T) {
	simulate(t, []time.Duration{0}, func(c *cluster) {
		c.await(0, Serving, c.nodes...)
		c.wantOnWallTime(c.nodes...)
	})
}

func TestStartNeedsAMajority(t *testing.T) {
	simulate(t, make([]time.Duration, 3), func(c *cluster) {
		n := c.nodes[0]
		n.cutOff = true
		c.hold(5*time.Second, Starting, n)
		wantRefused(c.T, n.Clock(), 0, ErrSuspended)
		c.wantText(n.logText(), "no majority")
		n.cutOff = false
		c.await(300*ms, Serving, n)
	})
}

func TestBootingFastLeavesTheMarkAlone(t *testing.T) {
	for _, skew := range []time.Duration{8 * time.Hour, 365 * day} {
		simulate(t, []time.Duration{skew, 0, 0}, func(c *cluster) {
			bad := c.nodes[0]
			c.await(time.Second, Violation, bad)
			bad.restart(c.T)
			c.await(time.Second, Violation, bad)
			if mark, stores := bad.disk.state(); stores != 0 {
				c.Errorf("a node that never served stored the mark %v", mark)
			}
			bad.wall.SetSkew(0)
			c.await(2*time.Second, Serving, c.nodes...)
			c.wantNeverRemoved(c.nodes[1:]...)
			c.wantNothingAhead(0)
		})
	}
}

func TestCrashAfterAForwardStepNeedsNoLongWait(t *testing.T) {
	simulateServing(t, 3, func(c *cluster) {
		n := c.nodes[0]
		n.wall.SetSkew(8 * time.Hour)
		c.run(3 * time.Second)
		n.wall.SetSkew(0)
		n.crash(c.T)
		c.await(300*ms, Serving, n)
		c.wantNothingAhead(0)
	})
}
