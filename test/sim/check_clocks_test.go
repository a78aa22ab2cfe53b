package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
)

// noticeTime is how long a node may take to see that its wall clock has stepped.
const noticeTime = 50 * time.Millisecond

// clockHistory is what the nodes said of their clocks.
type clockHistory struct {
	// Readings are in order for each node, and one ended before its next began.
	Readings []reading
	// Wild is the node that had the only bad clock, or -1.
	Wild int
	// Steps are when its wall clock had been set beyond the max offset from all the others.
	Steps []period
	// InSync says that all clocks stayed within the max offset.
	InSync bool
	// Upsets are when each node's clock, though within that, drifted, stepped or slept.
	Upsets map[int][]period
}

// period is on the test's own clock.
type period struct{ Start, End time.Duration }

type reading struct {
	period
	Node  int
	State string
	// Timestamp is 0 if the node gave none.
	Timestamp hlc.Timestamp
	// Wall is the machine's wall clock at the end.
	Wall time.Time
}

func (h *clockHistory) check() error {
	err := check.Broken("Ordered", h.checkRising())
	if h.Wild < 0 && !h.InSync {
		return err
	}
	return errors.Join(err, check.Broken("Contained", errors.Join(h.checkHealthy(), h.checkRemoval())))
}

// checkRising fails if a node's timestamps repeated or went back, whatever happened between them.
func (h *clockHistory) checkRising() error {
	last := map[int]reading{}
	for _, r := range h.Readings {
		if r.Timestamp == 0 {
			continue
		}
		if r.Timestamp <= last[r.Node].Timestamp {
			return fmt.Errorf("a clock did not rise from %+v to %+v", last[r.Node], r)
		}
		last[r.Node] = r
	}
	return nil
}

// checkHealthy fails if a good clock was dragged past the max offset, or its node left service.
func (h *clockHistory) checkHealthy() error {
	for _, r := range h.Readings {
		switch lead := r.Timestamp.Time().Sub(r.Wall); {
		case r.Node == h.Wild:
		case lead > maxOffset:
			return fmt.Errorf("a good clock was dragged %v ahead: %+v", lead, r)
		case r.State == hlc.Violation.String() && !h.upset(r):
			return fmt.Errorf("a node with a good clock left service: %+v", r)
		}
	}
	return nil
}

// upset reports whether a node's clock had been upset by the time of a reading, with no sign since
// that it was over that. Even a small step takes a node out of service until a majority confirms it.
func (h *clockHistory) upset(r reading) bool {
	return slices.ContainsFunc(h.Upsets[r.Node], func(upset period) bool {
		return upset.Start <= r.End && !slices.ContainsFunc(h.Readings, func(since reading) bool {
			return since.Node == r.Node && since.State == hlc.Serving.String() && upset.End+noticeTime <= since.Start && since.End <= r.Start
		})
	})
}

// checkRemoval fails if the wild node served while its clock was stepped.
func (h *clockHistory) checkRemoval() error {
	for _, r := range h.Readings {
		served := r.Timestamp != 0 || r.State == hlc.Serving.String() || r.State == hlc.Unverified.String()
		during := func(step period) bool { return step.Start+noticeTime <= r.Start && r.End <= step.End }
		if r.Node == h.Wild && served && slices.ContainsFunc(h.Steps, during) {
			return fmt.Errorf("the node with the bad clock stayed in service: %+v", r)
		}
	}
	return nil
}
