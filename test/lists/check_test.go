package lists

import (
	"errors"
	"strings"
	"testing"
)

// good has one transaction that appends to a and b, a later one that reads both, one of
// unknown outcome, and a stale read.
func good() *History {
	return &History{
		Txns: []Txn{
			{Start: 1, End: 2, Outcome: Committed, Session: 1, Timestamp: 10, Ops: []Op{{Key: "a", At: 5, Append: 1}, {Key: "b", At: 5, Append: 2}}},
			{Start: 3, End: 4, Outcome: Committed, Session: 1, Timestamp: 20, Ops: []Op{
				{Key: "a", Read: []int{1}, At: 12, Version: 10}, {Key: "b", Read: []int{2}, At: 12, Version: 10, Append: 3},
			}},
			{Start: 3, End: 4, Outcome: Unknown, Session: 2, Ops: []Op{{Key: "a", Read: []int{1}, At: 14, Version: 10, Append: 4}}},
			{Start: 7, End: 8, Outcome: Committed, Session: 3, Past: true, Bound: 5, Ops: []Op{{Key: "b", Read: []int{2}, At: 19, Version: 10, Staleness: 3}}},
		},
		Final:   map[string][]int{"a": {1}, "b": {2, 3}},
		Watches: [][]Event{{{"a", []int{1}, 10, false}, {"b", []int{2}, 10, true}, {"", nil, 15, true}, {"b", []int{2, 3}, 20, true}}},
	}
}

func TestEachCheckerNoticesABadHistory(t *testing.T) {
	atomic, serializable, fresh, watches := (*History).CheckAtomic, (*History).CheckSerializable, (*History).CheckFresh, (*History).CheckWatches
	repeatable, ordered, sessions, staleness := (*History).CheckRepeatable, (*History).CheckOrdered, (*History).CheckSessions, (*History).CheckStaleness
	for name, tc := range map[string]struct {
		check func(*History) error
		spoil func(*History)
		words string
	}{
		"a lost write":    {atomic, func(h *History) { h.Final["b"] = []int{2} }, "0 of the 1"},
		"applied twice":   {atomic, func(h *History) { h.Final["b"] = []int{2, 3, 3} }, "twice"},
		"an abort landed": {atomic, func(h *History) { h.Txns[1].Outcome = Aborted }, "1 of the 1"},
		"half of an unknown": {atomic, func(h *History) {
			h.Txns[2].Ops, h.Final["a"] = append(h.Txns[2].Ops, Op{Key: "c", Append: 5}), []int{1, 4}
		}, "1 of the 2"},
		"a dirty read":  {atomic, func(h *History) { h.Txns[1].Ops[0].Read = []int{1, 4} }, "never had"},
		"read skew":     {serializable, func(h *History) { h.Txns[1].Ops[0].Read = nil }, "must come before"},
		"a lost update": {serializable, func(h *History) { h.Txns[1].Ops[1].Read = nil }, "must come before"},
		"write skew": {serializable, func(h *History) {
			h.Txns[2].Ops, h.Final["a"] = append(h.Txns[2].Ops, Op{Key: "b", Read: []int{2}}), []int{1, 4}
		}, "must come before"},
		"a phantom": {serializable, func(h *History) {
			h.Txns[0].Ops, h.Txns[1].Ops = append(h.Txns[0].Ops, Op{Key: "c", Append: 5}), append(h.Txns[1].Ops, Op{Key: "c"})
			h.Final["c"] = []int{5}
		}, "must come before"},
		"a stale read":           {fresh, func(h *History) { h.Txns[2].Ops[0].Read = nil }, "stale"},
		"a stale read at once":   {fresh, func(h *History) { h.Txns[2].Start, h.Txns[2].Ops[0].Read = 2, nil }, "stale"},
		"a missed event":         {watches, func(h *History) { h.Watches[0] = h.Watches[0][:3] }, "saw 1 of the 2"},
		"a repeated event":       {watches, func(h *History) { h.Watches[0][3].List = []int{2} }, "change 2"},
		"a mark ahead of events": {watches, func(h *History) { h.Watches[0][2].Timestamp = 20 }, "came after"},
		"a torn transaction":     {watches, func(h *History) { h.Watches[0][0].Last, h.Watches[0][1].Timestamp = true, 11 }, "came within"},

		"a commit below a read that missed it": {repeatable, func(h *History) { h.Txns[3].Ops[0].At = 21 }, "but the read"},
		"a list that was empty again":          {repeatable, func(h *History) { h.Txns[3].Ops[0] = Op{Key: "b", At: 19} }, "but the read"},
		"an event at another timestamp":        {repeatable, func(h *History) { h.Watches[0][3].Timestamp = 18 }, "a watch"},
		"a commit at its snapshot":             {ordered, func(h *History) { h.Txns[1].Timestamp = 12 }, "not above"},
		"an unknown below its snapshot": {ordered, func(h *History) {
			h.Txns[3].Ops[0] = Op{Key: "a", Read: []int{1, 4}, At: 19, Version: 13}
		}, "not above"},
		"a session that missed its write": {sessions, func(h *History) { h.Txns[3].Session = 1 }, "went back"},
		"a session that went back":        {sessions, func(h *History) { h.Txns[2].Session = 1 }, "not ordered"},
		"staler than its bound":           {staleness, func(h *History) { h.Txns[3].Bound = 2 }, "past its bound"},
		"staler than it said":             {staleness, func(h *History) { h.Txns[3].Ops[0].Staleness = 2 }, "missed"},
	} {
		h := good()
		if err := errors.Join(tc.check(h), h.Check(true)); err != nil {
			t.Fatalf("%s: the good history failed: %v", name, err)
		}
		tc.spoil(h)
		if err := tc.check(h); err == nil || !strings.Contains(err.Error(), tc.words) {
			t.Errorf("%s: got %v, want %q", name, err, tc.words)
		}
		if h.Check(true) == nil {
			t.Errorf("%s: it passed as a whole", name)
		}
	}
}
