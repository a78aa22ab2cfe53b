package sim

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"
)

var (
	seedCount = flag.Uint64("sim.seeds", 0, "how many seeds to run (default: 1 with -sim.seed, otherwise 4)")
	firstSeed = flag.Uint64("sim.seed", 0, "the first seed to run (default: 1)")
	saved     = flag.String("sim.history", "", "a history that a seed saved, to check again instead")
)

// patience is the real time after which a bubble counts as stuck.
const patience = 2 * time.Minute

func TestSimulation(t *testing.T) {
	if *saved != "" {
		if err := checkSaved(*saved); err != nil {
			t.Error(err)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // a seed's heap is small, and short-lived
	first, count := max(*firstSeed, 1), *seedCount
	if count == 0 && *firstSeed == 0 {
		count = 4
	}
	for seed := first; seed < first+max(count, 1); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("to run it again: go test ./test/sim -run TestSimulation -sim.seed=%d", seed)
				}
			}()
			// A panic in a node ends the process before the test can name itself.
			fmt.Fprintln(os.Stderr, "simulating seed", seed)
			inBubble(t, func(t *testing.T) { simulate(t, seed) })
		})
	}
}

// inBubble runs a test in a bubble, which fails if a goroutine is left. Two cannot
// run at once in a process, since they would share pools.
func inBubble(t *testing.T, test func(*testing.T)) {
	// Pools keep channels, which no other bubble may touch. Two collections empty them.
	runtime.GC()
	runtime.GC()
	stuck := time.AfterFunc(patience, func() {
		debug.SetTraceback("all")
		panic(t.Name() + " is stuck: look for a goroutine that spins, or that waits for a mutex whose holder waits for time")
	})
	defer stuck.Stop()
	synctest.Test(t, func(t *testing.T) {
		// The clock stops when the test returns, and some goroutines end only on a timeout.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(t)
	})
}
