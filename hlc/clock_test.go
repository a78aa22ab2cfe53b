package hlc

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	ms        = time.Millisecond
	maxOffset = 500 * ms
)

func frozenClock() *Clock { return NewClock(func() Timestamp { return base }, maxOffset) }

func mustNow(t testing.TB, c *Clock) Timestamp {
	t.Helper()
	ts, err := c.Now()
	if err != nil {
		t.Fatalf("Now: %v", err)
	}
	return ts
}

func wantUpdate(t *testing.T, c *Clock, received, want Timestamp) {
	t.Helper()
	if got, err := c.Update(received); err != nil || got != want {
		t.Fatalf("Update(%v) = %v, %v; want %v", received, got, err, want)
	}
}

func wantRefused(t *testing.T, c *Clock, received Timestamp, want error) {
	t.Helper()
	before := c.Last()
	if got, err := c.Update(received); !errors.Is(err, want) {
		t.Fatalf("Update(%v) = %v, %v; want error %q", received, got, err, want)
	}
	if c.Last() != before {
		t.Fatalf("a refusal moved the clock from %v to %v", before, c.Last())
	}
}

func TestReceiveRuleOnFrozenClocks(t *testing.T) {
	a, b := frozenClock(), frozenClock()
	for range 1000 {
		mustNow(t, a)
	}
	wantUpdate(t, b, a.Last(), base+1000)

	for want := b.Last() + 1; want <= base.Add(ms); want++ {
		if got, err := b.Now(); err != nil || got != want {
			t.Fatalf("exhausting the counter: Now = %v, %v; want %v", got, err, want)
		}
	}
	wantUpdate(t, b, base.Add(-day), base.Add(ms)+1)
	wantRefused(t, b, base.Add(maxOffset+ms), ErrTooFarAhead)
	wantRefused(t, b, Max, ErrTooFarAhead)
}

func TestMessagesCannotRatchetTheClock(t *testing.T) {
	c := frozenClock()
	wantUpdate(t, c, base.Add(maxOffset), base.Add(maxOffset)+1)
	wantRefused(t, c, c.Last().Add(ms), ErrTooFarAhead)
}

func TestFullCounterStopsAtTheMaxOffset(t *testing.T) {
	physical := base
	c := NewClock(func() Timestamp { return physical }, maxOffset)
	limit := base.Add(maxOffset) + MaxCounter
	wantRefused(t, c, limit, ErrCounterFull)
	wantUpdate(t, c, limit-1, limit)
	wantRefused(t, c, 0, ErrCounterFull)

	physical = physical.Add(ms)
	wantUpdate(t, c, 0, limit+1)

	physical = Max
	wantUpdate(t, c, 0, Max)
	wantRefused(t, c, 0, ErrCounterFull)
}

func TestClockCountsOnWhenPhysicalTimeGoesBack(t *testing.T) {
	physical := base
	c := NewClock(func() Timestamp { return physical }, maxOffset)
	mustNow(t, c)
	physical = base.Add(-time.Hour)
	wantUpdate(t, c, 0, base+1)
}

func TestNothingGetsOutAfterSuspension(t *testing.T) {
	var c *Clock
	c = NewClock(func() Timestamp {
		c.suspended.Store(true) // while the call is under way
		return base
	}, maxOffset)
	if ts, err := c.Now(); !errors.Is(err, ErrSuspended) {
		t.Fatalf("Now = %v, %v; want ErrSuspended", ts, err)
	}
	wantRefused(t, c, base+5, ErrSuspended)
}

func TestConcurrentTimestampsAreDistinct(t *testing.T) {
	const goroutines, each = 4, 20000
	c := frozenClock()
	all := make([]Timestamp, goroutines*each)
	var wg sync.WaitGroup
	for mine := range slices.Chunk(all, each) {
		wg.Go(func() {
			for i := range mine {
				mine[i], _ = c.Now() // an error leaves a zero, which fails below
			}
		})
	}
	wg.Wait()
	slices.Sort(all)
	for i, got := range all {
		if want := base + Timestamp(i); got != want {
			t.Fatalf("timestamp %d is %v, want %v", i, got, want)
		}
	}
}

// systemClock returns the clock of a running one-member monitor, in real time.
func systemClock(t testing.TB, src Source) *Clock {
	serving := newSignal()
	m, err := NewMonitor(Config{
		Source:    src,
		MaxOffset: time.Minute, // so that a busy machine does not reach the mark
		Members:   func() []uint64 { return []uint64{0} },
		Mark:      new(fakeDisk),
		Logger:    quiet,
		OnChange:  func(Status) { serving.send() },
	})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	<-serving
	return m.Clock()
}

func TestNowAllocatesNothing(t *testing.T) {
	c := systemClock(t, NewSkewed(System(), ms))
	if n := testing.AllocsPerRun(10000, func() { mustNow(t, c) }); n != 0 {
		t.Errorf("Now allocates %v times", n)
	}
}

func BenchmarkTimeNow(b *testing.B) {
	for b.Loop() {
		time.Now()
	}
}

func BenchmarkNow(b *testing.B) { benchmarkNow(b, System()) }

func BenchmarkNowSkewed(b *testing.B) { benchmarkNow(b, NewSkewed(System(), ms)) }

func benchmarkNow(b *testing.B, src Source) {
	c := systemClock(b, src)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := c.Now(); err != nil {
			b.Fatal(err)
		}
	}
}
