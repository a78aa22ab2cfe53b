package lists

import (
	"strings"
	"testing"
)

// good has one transaction that appends to a and b, and a later one that reads both.
func good() *History {
	return &History{
		Txns: []Txn{
			{Start: 1, End: 2, Outcome: Committed, Ops: []Op{{Key: "a", Append: 1}, {Key: "b", Append: 2}}},
			{Start: 3, End: 4, Outcome: Committed, Ops: []Op{{Key: "a", Read: []int{1}}, {Key: "b", Read: []int{2}, Append: 3}}},
			{Start: 3, End: 4, Outcome: Unknown, Ops: []Op{{Key: "a", Read: []int{1}, Append: 4}}},
		},
		Final:   map[string][]int{"a": {1}, "b": {2, 3}},
		Watches: [][]Event{{{"a", []int{1}, 10, false}, {"b", []int{2}, 10, true}, {"", nil, 15, true}, {"b", []int{2, 3}, 20, true}}},
	}
}

func TestEachCheckerNoticesABadHistory(t *testing.T) {
	atomic, serializable, fresh, watches := (*History).CheckAtomic, (*History).CheckSerializable, (*History).CheckFresh, (*History).CheckWatches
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
		"a stale read":           {fresh, func(h *History) { h.Txns[2].Ops[0].Read = nil }, "stale"},
		"a missed event":         {watches, func(h *History) { h.Watches[0] = h.Watches[0][:3] }, "saw 1 of the 2"},
		"a repeated event":       {watches, func(h *History) { h.Watches[0][3].List = []int{2} }, "change 2"},
		"a mark ahead of events": {watches, func(h *History) { h.Watches[0][2].Timestamp = 20 }, "came after"},
		"a torn transaction":     {watches, func(h *History) { h.Watches[0][0].Last, h.Watches[0][1].Timestamp = true, 11 }, "came within"},
	} {
		h := good()
		if err := tc.check(h); err != nil {
			t.Fatalf("%s: the good history failed: %v", name, err)
		}
		tc.spoil(h)
		if err := tc.check(h); err == nil || !strings.Contains(err.Error(), tc.words) {
			t.Errorf("%s: got %v, want %q", name, err, tc.words)
		}
	}
}
