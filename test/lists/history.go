// Package lists tests transactions and watches with keys that hold lists. Each append
// adds a number that is used once, so a list tells which transactions wrote it and in
// what order. That is evidence which does not rest on the store's timestamps.
//
// [Traffic] makes a [History]. The checkers take only that, so a saved one can be
// checked again.
package lists

import (
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Outcome is what a transaction's caller was told.
type Outcome string

// The outcomes.
const (
	Committed Outcome = "committed"
	Aborted   Outcome = "aborted"
	Unknown   Outcome = "unknown"
)

// History is all that clients saw.
type History struct {
	Txns []Txn
	// Watches holds the events of each watch, which began before the first transaction.
	Watches [][]Event
	// Final is each key's list, read after every transaction had ended.
	Final map[string][]int
}

// Txn is one attempt at a transaction. It touches a key at most once.
type Txn struct {
	// Start and End are on the test's own clock.
	Start, End time.Duration
	Outcome    Outcome
	Ops        []Op
	// Past marks one that was allowed to read old data.
	Past bool
	// Bound is the staleness that it allowed, or 0.
	Bound time.Duration
	// Session is shared by transactions that ran one after another with one token.
	Session int
	// Timestamp is that of its appends, if it committed any.
	Timestamp hlc.Timestamp
}

// Op is a read of a key, and then an append to it unless Append is 0.
type Op struct {
	Key    string
	Read   []int
	Append int

	// The rest is the store's account of the read: who served it, as of when, how stale
	// that was, and when the list was written.
	Node      string
	At        hlc.Timestamp
	Staleness time.Duration
	Version   hlc.Timestamp
}

// Event is a watch's. A progress mark has no key.
type Event struct {
	Key       string
	List      []int
	Timestamp hlc.Timestamp
	Last      bool
}

// Appends returns the ops that are known to have appended.
func (t Txn) Appends() []Op {
	if t.Outcome != Committed {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.Ops), func(op Op) bool { return op.Append == 0 })
}

// Keys returns those that it read.
func (t Txn) Keys() (keys []string) {
	for _, op := range t.Ops {
		keys = append(keys, op.Key)
	}
	return keys
}

// writers returns the transaction that appended each number.
func (h *History) writers() map[int]int {
	writers := map[int]int{}
	for i, t := range h.Txns {
		for _, op := range t.Ops {
			if op.Append != 0 {
				writers[op.Append] = i
			}
		}
	}
	return writers
}
