package hlc

import (
	"fmt"
	"time"
)

// State says whether a node may serve, as far as its clock is concerned.
type State int

const (
	// Starting means that the node has yet to serve: it is waiting for a majority
	// to agree with its clock, or for the clock to pass the mark.
	Starting State = iota
	// Serving means that a majority agrees with the node's clock.
	Serving
	// Unverified means that no majority agrees or disagrees. The node stays in
	// service, since silence is no evidence against it.
	Unverified
	// Violation means that the node has taken itself out of service.
	Violation
)

// InService reports whether the node's clock issues timestamps.
func (s State) InService() bool { return s == Serving || s == Unverified }

// String returns the name that operators see.
func (s State) String() string {
	switch s {
	case Starting:
		return "starting"
	case Serving:
		return "serving"
	case Unverified:
		return "clock-unverified"
	case Violation:
		return "clock-violation"
	}
	return fmt.Sprintf("State(%d)", int(s))
}

// Status is a state with its reason, which is empty for [Serving].
type Status struct {
	State  State
	Reason string
}

const (
	// probation is how long a removed node must agree before it returns, so that
	// a clock near the threshold does not flap.
	probation = time.Second
	// largestStep is the most that a running node follows, agreed or not. A whole
	// fleet can be given the same wrong date, and timestamps cannot be taken back.
	largestStep = day
	// longWait is the wait beyond which a reason also offers the alternatives.
	longWait = 10 * time.Second
)

// evidence is all that one decision about service rests on.
type evidence struct {
	at      time.Duration // on the boot clock
	verdict verdict
	gap     time.Duration // how far following the wall clock would move physical time
	step    time.Duration // gap, without time spent asleep
	behind  time.Duration // how far the wall clock is behind time already used
}

// service decides whether a node serves. Physical time follows the wall clock
// exactly when the decision is to be in service. These always hold:
//
//  1. Only a majority's agreement brings a node into service.
//  2. Without one, physical time moves by a tenth of the max offset at most in
//     one decision.
//  3. A node enters service only when its wall clock has reached all the time
//     that it has used.
type service struct {
	maxOffset time.Duration

	state       State
	hasServed   bool
	lastDoubted time.Duration // when the verdict was last anything but agreed
}

func (s *service) advance(e evidence) Status {
	if e.verdict != agreed {
		s.lastDoubted = e.at
	}
	status := s.decide(e)
	s.state = status.State
	s.hasServed = s.hasServed || s.state.InService()
	return status
}

func (s *service) decide(e evidence) Status {
	threshold := Threshold(s.maxOffset)
	// Physical time absorbs a small step back by standing still, at no outage.
	mayStay := s.state.InService() && e.behind <= threshold
	waiting := Violation
	if s.state == Starting {
		waiting = Starting
	}
	switch {
	case e.verdict == outvoted:
		return Status{Violation, fmt.Sprintf(
			"this node's clock does not fit within %v of the majority's; correct it, and the node returns by itself", threshold)}
	case s.hasServed && e.step.Abs() > largestStep:
		return Status{Violation, fmt.Sprintf(
			"the wall clock stepped by %s, more than a day; correct it, or restart the node if the new time is right", signed(e.step))}
	case mayStay && e.verdict == agreed:
		return Status{State: Serving}
	case mayStay && e.gap.Abs() <= s.maxOffset/10:
		return Status{Unverified, s.noMajority()}
	case e.verdict == undecided && s.hasServed && e.gap.Abs() > s.maxOffset/10:
		return Status{Violation, fmt.Sprintf("the wall clock moved by %s, and %s", signed(e.gap), s.noMajority())}
	case e.verdict == undecided:
		return Status{waiting, s.noMajority()}
	case e.behind > 0:
		return Status{waiting, catchingUp(e.behind)}
	case s.state == Violation && e.at-s.lastDoubted < probation:
		return Status{Violation, fmt.Sprintf("the clock agrees with a majority again; returning once it has for %v", probation)}
	}
	return Status{State: Serving}
}

func (s *service) noMajority() string {
	return fmt.Sprintf("no majority of the members confirms this node's clock (each must answer within %v and agree within %v)",
		slowestRoundTrip(s.maxOffset), Threshold(s.maxOffset))
}

func catchingUp(wait time.Duration) string {
	const reason = "waiting %v for the wall clock to pass timestamps that this node may already have issued"
	if wait < longWait {
		return fmt.Sprintf(reason, wait)
	}
	return fmt.Sprintf(reason+"; if the clock is slow, correct it; if it was fast before, wait, or replace this node "+
		"with an empty one; if every node's was, see docs/clocks.md", wait.Round(time.Second))
}
