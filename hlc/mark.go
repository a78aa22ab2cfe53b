package hlc

import (
	"context"
	"log/slog"
	"time"
)

// MarkStore keeps a clock's high-water mark: a bound on every timestamp that
// the clock has issued, which lets it restart without repeating one.
type MarkStore interface {
	// Load returns the stored mark, or zero if there has never been one.
	Load() (Timestamp, error)
	// Store replaces the mark and returns once it is durable. After an error or a
	// crash, Load must give either the old mark or the new. Calls never overlap.
	Store(Timestamp) error
}

const (
	// markSlack is how far the mark is put beyond physical time plus the max
	// offset. More rides out longer disk stalls, but a node that crashed waits
	// for its mark before it serves again.
	markSlack = time.Second
	// markInterval is how much of the slack is used up between stores.
	markInterval = 250 * time.Millisecond
)

// marker keeps a clock's mark ahead of it. It has its own goroutine so that a
// stalled disk delays no verdict.
type marker struct {
	clock  *Clock
	store  MarkStore
	log    *slog.Logger
	check  signal // asks the marker to raise the mark if that is due
	raised signal // tells that it has
}

func (m *marker) run(ctx context.Context) {
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.check:
		}
		// A suspended clock's physical time may be hours ahead. Storing it would
		// make the node wait those hours after its clock was corrected.
		if m.clock.suspended.Load() || m.slack() > markSlack-markInterval {
			continue
		}
		err := m.raise()
		switch {
		case err != nil && !failing:
			m.log.Error("cannot store the clock's high-water mark; timestamps stop when it is reached", "error", err)
		case err == nil && failing:
			m.log.Info("stored the clock's high-water mark again")
		}
		failing = err != nil
	}
}

// slack returns how long the mark will cover every acceptable timestamp.
func (m *marker) slack() time.Duration {
	return Timestamp(m.clock.mark.Load()).Sub(m.clock.Physical().Add(m.clock.maxOffset))
}

func (m *marker) raise() error {
	mark := m.clock.Physical().Add(m.clock.maxOffset + markSlack)
	if err := m.store.Store(mark); err != nil {
		return err
	}
	m.clock.mark.Store(uint64(mark))
	m.raised.send()
	return nil
}

// settle lowers the mark to the last timestamp, so that a restart need not
// wait. The clock must be suspended for good, and run must have returned.
func (m *marker) settle() {
	if err := m.store.Store(m.clock.Last()); err != nil {
		m.log.Warn("cannot lower the clock's high-water mark; the next start will wait for it", "error", err)
	}
}

// signal wakes one goroutine. Sending never blocks, and sends coalesce.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
