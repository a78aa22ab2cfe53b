package hlc

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// This file is the harness: several monitors in one synctest bubble, where
// sleeping costs nothing and time.Now is the true time.

var quiet = slog.New(slog.DiscardHandler)

// machine is a Source in a bubble.
type machine struct {
	booted time.Time
	slept  atomic.Int64 // time that Mono missed
	drift  atomic.Int64 // time that a fast oscillator added to every clock
}

func (m *machine) Wall() time.Time     { return time.Now().Add(time.Duration(m.drift.Load())) }
func (m *machine) Boot() time.Duration { return m.Wall().Sub(m.booted) }
func (m *machine) Mono() time.Duration { return m.Boot() - time.Duration(m.slept.Load()) }

type diskFault int

const (
	healthy      diskFault = iota
	failing                // stores nothing, and says so
	failingAfter           // stores, and still reports an error
	stalled                // does not return until the fault changes
)

// fakeDisk is a MarkStore with faults.
type fakeDisk struct {
	mu     sync.Mutex
	mark   Timestamp
	stores int
	fault  diskFault
}

func (d *fakeDisk) Load() (Timestamp, error) {
	mark, _ := d.state()
	return mark, nil
}

func (d *fakeDisk) Store(mark Timestamp) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.fault == stalled {
		d.mu.Unlock()
		time.Sleep(10 * ms)
		d.mu.Lock()
	}
	if d.fault != failing {
		d.mark = mark
		d.stores++
	}
	if d.fault != healthy {
		return errors.New("injected disk fault")
	}
	return nil
}

func (d *fakeDisk) state() (mark Timestamp, stores int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.mark, d.stores
}

func (d *fakeDisk) setFault(f diskFault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = f
}

type node struct {
	*Monitor
	id      uint64
	members []uint64
	machine *machine
	wall    *Skewed
	disk    *fakeDisk
	cutOff  bool
	stop    func()

	removals atomic.Int32
	mu       sync.Mutex // guards logged
	logged   strings.Builder
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.logged.Write(line)
}

func (n *node) logText() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.logged.String()
}

func (n *node) start(t *testing.T) {
	m, err := NewMonitor(Config{
		Source:    n.wall,
		MaxOffset: maxOffset,
		Self:      n.id,
		Members:   func() []uint64 { return n.members },
		Mark:      n.disk,
		Logger:    slog.New(slog.NewTextHandler(n, nil)),
		OnChange: func(s Status) {
			if s.State == Violation {
				n.removals.Add(1)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.Run(ctx) })
	n.Monitor = m
	n.stop = func() {
		cancel()
		n.disk.setFault(healthy)
		running.Wait()
	}
	synctest.Wait()
}

func (n *node) restart(t *testing.T) {
	n.stop()
	n.start(t)
}

// crash restarts the node from what its disk holds at this moment.
func (n *node) crash(t *testing.T) {
	mark, _ := n.disk.state()
	n.stop()
	n.disk = &fakeDisk{mark: mark}
	n.start(t)
}

func (n *node) state() State { return n.Status().State }

type cluster struct {
	*testing.T
	nodes    []*node
	probedAt time.Time
	// issuedAhead is the furthest ahead of the true time that any timestamp was.
	issuedAhead time.Duration
}

// simulate starts a node for each skew, and runs test before any has probed.
func simulate(t *testing.T, skews []time.Duration, test func(c *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t}
		var members []uint64
		for i := range skews {
			members = append(members, uint64(i+1))
		}
		for i, skew := range skews {
			m := &machine{booted: time.Now().Add(-time.Duration(i) * time.Hour)}
			n := &node{id: members[i], members: members, machine: m, wall: NewSkewed(m, skew), disk: new(fakeDisk)}
			n.start(t)
			t.Cleanup(func() { n.stop() })
			c.nodes = append(c.nodes, n)
		}
		test(c)
	})
}

// simulateServing is simulate for size accurate clocks, once all of them serve.
func simulateServing(t *testing.T, size int, test func(c *cluster)) {
	simulate(t, make([]time.Duration, size), func(c *cluster) {
		c.await(time.Second, Serving, c.nodes...)
		c.run(time.Second)
		test(c)
	})
}

// step passes one tick, in which each node that can sends its clock to the rest.
// Every 200 ms they also probe each other.
func (c *cluster) step() {
	probe := time.Since(c.probedAt) >= 200*ms
	if probe {
		c.probedAt = time.Now()
	}
	for _, from := range c.nodes {
		ts, err := from.Clock().Now()
		if err == nil {
			c.issuedAhead = max(c.issuedAhead, ts.Sub(FromTime(time.Now())))
		}
		for _, to := range c.nodes {
			if from == to || from.cutOff || to.cutOff {
				continue
			}
			if probe {
				to.Observe(from.id, Sample{from.wall.Wall(), to.wall.Boot() - ms, to.wall.Boot() + ms})
			}
			if err == nil {
				_, _ = to.Clock().Update(ts) // a refused message is dropped
			}
		}
	}
	synctest.Sleep(tickInterval)
}

func (c *cluster) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		c.step()
	}
}

// await runs until each of nodes has reached want, within limit in all.
func (c *cluster) await(limit time.Duration, want State, nodes ...*node) {
	c.Helper()
	end := time.Now().Add(limit)
	for _, n := range nodes {
		for n.state() != want {
			if !time.Now().Before(end) {
				c.Fatalf("after %v node %d is %v, want %v", limit, n.id, n.Status(), want)
			}
			c.step()
		}
	}
}

// hold runs for d, and checks that nodes are in state want throughout.
func (c *cluster) hold(d time.Duration, want State, nodes ...*node) {
	c.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); c.step() {
		c.await(0, want, nodes...)
	}
}

func (c *cluster) setSkews(skew time.Duration) {
	for _, n := range c.nodes {
		n.wall.SetSkew(skew)
	}
}

func (c *cluster) wantNeverRemoved(nodes ...*node) {
	c.Helper()
	for _, n := range nodes {
		if n.removals.Load() != 0 {
			c.Errorf("node %d removed itself:\n%s", n.id, n.logText())
		}
	}
}

func (c *cluster) wantNothingAhead(limit time.Duration) {
	c.Helper()
	if c.issuedAhead > limit {
		c.Errorf("a timestamp was issued %v ahead of the true time, more than %v", c.issuedAhead, limit)
	}
}

// wantOnWallTime checks that each node's timestamps are its wall clock's time.
func (c *cluster) wantOnWallTime(nodes ...*node) {
	c.Helper()
	for _, n := range nodes {
		if d := mustNow(c, n.Clock()).Sub(FromTime(n.wall.Wall())); d != 0 {
			c.Errorf("node %d issues timestamps %v from its wall clock", n.id, d)
		}
	}
}

func (c *cluster) wantText(text string, parts ...string) {
	c.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.Errorf("no %q in: %s", part, text)
		}
	}
}
