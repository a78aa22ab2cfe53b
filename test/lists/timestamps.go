package lists

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/test/check"
)

// These checkers hold the store's timestamps against what the lists show. The history must
// have passed [History.CheckAtomic], after which a list is known by its length.

// count makes a list's length a value that counts up from 1. The empty list is a value
// too, so that it cannot be taken for a deletion.
func count(length int) int64 { return int64(length) + 1 }

func found(key string, length int, written hlc.Timestamp) map[string]check.Version {
	return map[string]check.Version{key: {Value: count(length), Timestamp: written}}
}

func (t Txn) reads() (reads []check.Read) {
	for _, op := range t.Ops {
		reads = append(reads, check.Read{Start: t.Start, Node: op.Node, Timestamp: op.At, Staleness: op.Staleness, Found: found(op.Key, len(op.Read), op.Version)})
	}
	if len(reads) > 0 {
		reads[0].Bound = t.Bound // the snapshot ages after that
	}
	return reads
}

// CheckRepeatable fails unless reads, commits and watches all agree on what each key held
// at each timestamp.
func (h *History) CheckRepeatable() error {
	var reads []check.Read
	for _, t := range h.Txns {
		reads = append(reads, t.reads()...)
		for _, op := range t.Appends() {
			reads = append(reads, check.Read{Start: t.Start, Node: "its own commit", Timestamp: t.Timestamp, Found: found(op.Key, len(op.Read)+1, t.Timestamp)})
		}
	}
	for _, e := range slices.Concat(h.Watches...) {
		if e.Key != "" {
			reads = append(reads, check.Read{Node: "a watch", Timestamp: e.Timestamp, Found: found(e.Key, len(e.List), e.Timestamp)})
		}
	}
	return check.Repeatable(reads)
}

// CheckOrdered fails unless each transaction's appends landed above all that it had read.
// Where its outcome is unknown, their readers tell the timestamp.
func (h *History) CheckOrdered() error {
	writers, landed := h.writers(), map[int]hlc.Timestamp{}
	for i, t := range h.Txns {
		if len(t.Appends()) > 0 {
			landed[i] = t.Timestamp
		}
		for _, op := range t.Ops {
			if n := len(op.Read); n > 0 {
				landed[writers[op.Read[n-1]]] = op.Version
			}
		}
	}
	for i, ts := range landed {
		if t := h.Txns[i]; slices.ContainsFunc(t.Ops, func(op Op) bool { return op.At >= ts }) {
			return fmt.Errorf("%+v landed at %v, which is not above what it read", t, ts)
		}
	}
	return nil
}

// CheckSessions fails if a session missed its own append, or went back in time.
func (h *History) CheckSessions() error {
	steps := map[int][]check.Step{}
	for _, t := range h.Txns {
		for _, op := range t.Ops {
			steps[t.Session] = append(steps[t.Session], check.Step{Key: op.Key, Value: count(len(op.Read)), Timestamp: op.At})
		}
		for i, op := range t.Appends() { // only the first moves the session on
			steps[t.Session] = append(steps[t.Session], check.Step{Key: op.Key, Wrote: i == 0, Value: count(len(op.Read) + 1), Timestamp: t.Timestamp})
		}
	}
	return check.Sessions(slices.Collect(maps.Values(steps)))
}

// CheckStaleness fails if a read of the past was staler, by the test's own clock, than its
// bound or than it said. That holds only while clocks are within the max offset.
func (h *History) CheckStaleness() error {
	acks := h.growth()
	for key, times := range acks {
		acks[key] = append([]time.Duration{0}, times...) // the empty list's
	}
	var reads []check.Read
	for _, t := range h.Txns {
		if t.Past {
			reads = append(reads, t.reads()...)
		}
	}
	return check.Staleness(reads, acks)
}
