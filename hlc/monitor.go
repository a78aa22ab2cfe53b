package hlc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tickInterval is how long a step of the wall clock can go unnoticed.
	tickInterval = 25 * time.Millisecond
	// A node that stays out of service logs why after firstReminder, and then
	// every reminderInterval.
	firstReminder, reminderInterval = 2 * time.Second, 30 * time.Second
)

// Config describes a node to its [Monitor].
type Config struct {
	// Source is the machine's clocks. It defaults to [System].
	Source Source
	// MaxOffset is how far apart clocks may be, and must be the same on every
	// member. Raising it widens the uncertainty of reads. Lowering it removes
	// nodes sooner, and needs round trips within a fifth of it.
	MaxOffset time.Duration
	// Self is this node's ID.
	Self uint64
	// Members returns the ID of every member once, Self included, reachable or
	// not. It is called often and concurrently, and its result is not modified.
	Members func() []uint64
	// Removed, if set, reports whether a member has said that it is out of service
	// for its clock, which then does not count towards [Monitor.Age].
	Removed func(node uint64) bool
	// Mark keeps the high-water mark across restarts.
	Mark MarkStore
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// OnChange, if set, is called by Run after each change of State, when the
	// clock has already been suspended or resumed. It must not block.
	OnChange func(Status)
}

// Monitor runs a [Clock] that survives restarts and bad wall clocks. It checks
// the wall clock against the other members', suspends the clock while that
// cannot be trusted, and keeps the high-water mark ahead of it.
type Monitor struct {
	cfg       Config
	startMark Timestamp
	physical  *physicalTime
	clock     *Clock
	marker    *marker
	status    atomic.Pointer[Status]
	peaks     atomic.Pointer[peaks]

	mu      sync.Mutex // guards samples; no callback runs under it
	samples map[uint64]Sample

	// Only Run's goroutine uses these.
	service     service
	servedUntil Timestamp     // physical time at the last suspension
	remindAt    time.Duration // on the boot clock
}

// NewMonitor loads the mark and returns a monitor whose clock is suspended until
// [Monitor.Run] finds that it may serve.
func NewMonitor(cfg Config) (*Monitor, error) {
	if cfg.MaxOffset < time.Millisecond {
		return nil, fmt.Errorf("max offset %v is too small: it must be at least 1ms", cfg.MaxOffset)
	}
	if cfg.Members == nil || cfg.Mark == nil {
		return nil, errors.New("a clock monitor needs Members and Mark")
	}
	if cfg.Source == nil {
		cfg.Source = System()
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	mark, err := cfg.Mark.Load()
	if err != nil {
		return nil, fmt.Errorf("load the clock's high-water mark: %w", err)
	}

	r := read(cfg.Source)
	physical := &physicalTime{src: cfg.Source}
	physical.reset(r)
	clock := NewClock(physical.now, cfg.MaxOffset)
	clock.suspended.Store(true)
	clock.last.Store(uint64(mark))
	clock.mark.Store(uint64(mark))

	m := &Monitor{
		cfg:       cfg,
		startMark: mark,
		physical:  physical,
		clock:     clock,
		marker:    &marker{clock: clock, store: cfg.Mark, log: cfg.Logger, check: newSignal(), raised: newSignal()},
		samples:   make(map[uint64]Sample),
		service:   service{maxOffset: cfg.MaxOffset},
		remindAt:  r.boot + firstReminder,
	}
	m.peaks.Store(new(peaks))
	m.status.Store(&Status{Starting, "the clock has not been checked yet"})
	return m, nil
}

// Clock returns the node's clock.
func (m *Monitor) Clock() *Clock { return m.clock }

// StartMark returns the mark found at start. No earlier run issued a timestamp
// above it.
func (m *Monitor) StartMark() Timestamp { return m.startMark }

// Status returns the current status. It takes no lock.
func (m *Monitor) Status() Status { return *m.status.Load() }

// Lagging reports whether the wall clock has run ahead of physical time, and Run has yet to
// judge that. So it is when a machine wakes from sleep: until then its timestamps are in
// order, but may be further from the present than the max offset.
func (m *Monitor) Lagging() bool {
	due := fromEpoch(sinceEpoch(m.cfg.Source.Wall()) - m.cfg.MaxOffset/10)
	return m.clock.Last() < due && m.clock.Physical() < due // the first is cheaper, and nearly always enough
}

// Run watches the clock until ctx ends. It then suspends the clock for good,
// stores the last timestamp as the mark, and leaves the state at [Starting]
// without calling OnChange. Call it once, and let it return before closing the
// MarkStore.
func (m *Monitor) Run(ctx context.Context) {
	var marking sync.WaitGroup
	marking.Go(func() { m.marker.run(ctx) })
	timer := time.NewTimer(tickInterval)
	defer timer.Stop()
	for ctx.Err() == nil {
		m.tick()
		timer.Reset(OnTick(tickInterval))
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-m.marker.raised:
		}
	}

	m.clock.suspended.Store(true)
	m.status.Store(&Status{Starting, "the node has stopped"})
	marking.Wait()
	if m.service.hasServed {
		m.marker.settle()
	}
}

// OnTick returns about d: the time until the nearest tick of a [Monitor]. Waking up is most
// of what an idle process costs, so periodic work had better wake with the monitor.
func OnTick(d time.Duration) time.Duration {
	now := time.Now()
	return now.Add(max(d, tickInterval)).Round(tickInterval).Sub(now)
}

// tick judges the wall clock first and follows it second, so a reading that the
// majority rejects never enters physical time.
func (m *Monitor) tick() {
	peers := m.peers()
	wasOpen := m.service.state.InService()
	// Read this before the wall clock, or a pause here would look like a step back.
	used := max(m.clock.Last(), m.servedUntil)
	if wasOpen {
		used = m.clock.Physical()
	}
	r := read(m.cfg.Source)
	offsets := m.offsets(peers, r)
	status := m.service.advance(evidence{
		at:      r.boot,
		verdict: judge(m.cfg.Self, len(peers)+1, offsets, Threshold(m.cfg.MaxOffset)),
		gap:     m.physical.gap(r),
		step:    m.physical.step(r),
		behind:  used.Sub(fromEpoch(r.wall)),
	})

	open := status.State.InService()
	switch {
	case open && wasOpen:
		m.physical.follow(r)
	case open:
		m.physical.reset(r)
		m.clock.suspended.Store(false)
	case wasOpen:
		m.clock.suspended.Store(true)
		m.servedUntil = m.clock.Physical()
	}
	if open {
		m.trackFastest(peers, wasOpen)
		m.marker.check.send()
		// Announce service only once the clock can really issue timestamps.
		if shown := m.Status().State; !shown.InService() && m.marker.slack() <= 0 {
			status = Status{shown, "waiting for the clock's high-water mark to reach the disk"}
		}
	}
	m.publish(status, offsets, r.boot)
}

func (m *Monitor) publish(status Status, offsets []Offset, now time.Duration) {
	switch previous := m.status.Swap(&status); {
	case status.State != previous.State:
		m.log(status, offsets)
		m.remindAt = now + firstReminder
		if m.cfg.OnChange != nil {
			m.cfg.OnChange(status)
		}
	case !status.State.InService() && now >= m.remindAt:
		m.log(status, offsets)
		m.remindAt = now + reminderInterval
	}
}

func (m *Monitor) log(status Status, offsets []Offset) {
	log := m.cfg.Logger.With("state", status.State.String())
	if status.State == Serving {
		log.Info("clock is in service")
		return
	}
	log = log.With("reason", status.Reason, "offsets", fmt.Sprint(offsets), "threshold", Threshold(m.cfg.MaxOffset).String())
	switch status.State {
	case Violation:
		log.Error("clock is out of service")
	case Unverified:
		log.Warn("clock is in service, but unverified")
	default:
		log.Warn("clock is not in service yet")
	}
}
