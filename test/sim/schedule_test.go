package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// superviseInterval is how soon a node that has ended is noticed.
const superviseInterval = 100 * time.Millisecond

// strike is one use of a fault.
type strike struct {
	*world
	// random is its own, so that what it draws shifts no later fault.
	random *rand.Rand
	node   int
	lasts  time.Duration
}

// event is the start or the healing of a fault.
type event struct {
	at time.Duration
	do func()
}

// runFaults starts faults for that long, and returns when all have healed. They
// overlap. Each seed leaves some kinds out, so that the others get to go deeper.
func (w *world) runFaults(period time.Duration) {
	kinds := slices.DeleteFunc(slices.Clone(faults), func(fault) bool { return w.random.IntN(3) == 0 })
	// A third of the faults, or so, are the climate's.
	for range max(len(kinds)/2, 1) {
		kinds = append(kinds, pick(w.random, w.climate.faults...))
	}
	var events []event
	// Where faults are few, more calls get far enough to race each other.
	longestGap := pick(w.random, 1200*time.Millisecond, 3*time.Second)
	for at := time.Duration(0); at < period; at += between(w.random, time.Millisecond, longestGap) {
		f := pick(w.random, kinds...)
		s := strike{world: w, random: w.fork()}
		s.lasts = f.least + between(s.random, time.Millisecond, pick(s.random, 300*time.Millisecond, 2*time.Second, 4*time.Second))
		var heal func()
		events = append(events, event{at, func() {
			s.node = s.random.IntN(len(w.Machines))
			w.logf("%s (drew %s and %v)", f.name, w.Config(s.node).Name, s.lasts.Round(time.Millisecond))
			heal = f.start(s)
		}}, event{at + s.lasts, func() {
			if heal != nil {
				w.logf("healing: %s", f.name)
				heal()
			}
		}})
	}
	slices.SortStableFunc(events, func(a, b event) int { return int(a.at - b.at) })

	began := time.Now()
	for _, e := range events {
		for w.supervise(); time.Since(began) < e.at; w.supervise() {
			time.Sleep(min(superviseInterval, e.at-time.Since(began)))
		}
		e.do()
	}
	w.errands.Wait()
}

// supervise restarts the nodes that a failed sync has stopped. Nothing else may
// stop a node, but for leaving the cluster.
func (w *world) supervise() {
	for i := range w.Machines {
		if w.down[i] || !w.Ended(i) {
			continue
		}
		switch err := w.Wait(i); {
		case errors.Is(err, ErrSyncFailed):
			w.logf("restarting %s, which ended with: %v", w.Config(i).Name, err)
			// Otherwise it finds what it could not sync, as from the kernel's cache.
			if w.random.IntN(2) == 0 {
				w.Kill(w.random, false, i)
			}
			w.Restart(i)
		case i == w.leaver && (err == nil || strings.Contains(err.Error(), "was decommissioned")):
			w.down[i] = true
		default:
			w.t.Fatalf("%s ended with: %v", w.Config(i).Name, err)
		}
	}
}

// logf also keeps the line in the history.
func (w *world) logf(format string, args ...any) {
	w.t.Helper()
	line := fmt.Sprintf("%s (%v) ", time.Now().UTC().Format("15:04:05.000"), time.Since(w.began).Round(time.Millisecond)) + fmt.Sprintf(format, args...)
	w.t.Log(line)
	w.logMu.Lock()
	defer w.logMu.Unlock()
	w.history.Log = append(w.history.Log, line)
}
