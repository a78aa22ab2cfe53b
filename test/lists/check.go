package lists

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/test/check"
)

// CheckAtomic fails unless each transaction's appends are in the final lists once if it
// committed, not at all if it aborted, and one or the other if that is unknown. Each
// read must be of a state that the key has had.
func (h *History) CheckAtomic() error {
	writers, landed := h.writers(), map[int]int{}
	for key, list := range h.Final {
		for _, n := range list {
			if _, known := writers[n]; !known || landed[n] > 0 {
				return fmt.Errorf("%s holds %d, which was appended twice or never: %v", key, n, list)
			}
			landed[n]++
		}
	}
	for _, t := range h.Txns {
		appends, present := 0, 0
		for _, op := range t.Ops {
			final := h.Final[op.Key]
			if len(op.Read) > len(final) || !slices.Equal(op.Read, final[:len(op.Read)]) {
				return fmt.Errorf("%+v read a state that %s never had on its way to %v", t, op.Key, final)
			}
			if op.Append != 0 {
				appends, present = appends+1, present+landed[op.Append]
			}
		}
		whole, none := present == appends, present == 0
		if !map[Outcome]bool{Committed: whole, Aborted: none, Unknown: whole || none}[t.Outcome] {
			return fmt.Errorf("%d of the %d appends of %+v landed", present, appends, t)
		}
	}
	return nil
}

// CheckSerializable fails if transactions depend on each other in a cycle. One whose
// appends did not land counts as a reader, so even that must have seen a true snapshot.
// The history must have passed [History.CheckAtomic].
func (h *History) CheckSerializable() error {
	writers, after := h.writers(), make([][]int, len(h.Txns))
	precedes := func(a, b int) {
		if a != b {
			after[a] = append(after[a], b)
		}
	}
	for _, list := range h.Final {
		for i := 1; i < len(list); i++ {
			precedes(writers[list[i-1]], writers[list[i]])
		}
	}
	for i, t := range h.Txns {
		for _, op := range t.Ops {
			final, n := h.Final[op.Key], len(op.Read)
			if n > 0 {
				precedes(writers[final[n-1]], i)
			}
			if n < len(final) {
				precedes(i, writers[final[n]])
			}
		}
	}
	if cycle := findCycle(after); cycle != nil {
		text := "each of these must come before the next, and the last before the first:"
		for _, i := range cycle {
			text += fmt.Sprintf("\n%+v", h.Txns[i])
		}
		return errors.New(text)
	}
	return nil
}

// findCycle returns the nodes of a cycle in a graph, or nil.
func findCycle(edges [][]int) []int {
	onPath, done := make([]bool, len(edges)), make([]bool, len(edges))
	var path []int
	var visit func(int) []int
	visit = func(node int) []int {
		switch {
		case onPath[node]:
			return path[slices.Index(path, node):]
		case done[node]:
			return nil
		}
		onPath[node], path = true, append(path, node)
		for _, next := range edges[node] {
			if cycle := visit(next); cycle != nil {
				return cycle
			}
		}
		onPath[node], done[node], path = false, true, path[:len(path)-1]
		return nil
	}
	for node := range edges {
		if cycle := visit(node); cycle != nil {
			return cycle
		}
	}
	return nil
}

// growth returns, for each key and each i, when a caller first knew that the list is
// longer than i.
func (h *History) growth() map[string][]time.Duration {
	known := map[string][]time.Duration{}
	for _, t := range slices.SortedFunc(slices.Values(h.Txns), func(a, b Txn) int { return cmp.Compare(a.End, b.End) }) {
		for _, op := range t.Ops {
			length := len(op.Read)
			if op.Append != 0 && t.Outcome == Committed {
				length++
			}
			for len(known[op.Key]) < length {
				known[op.Key] = append(known[op.Key], t.End)
			}
		}
	}
	return known
}

// CheckFresh fails if a transaction missed an append that had been acknowledged, or read
// by another, by the time that it began: in simulated time, one call follows another at the
// same instant. That holds only while clocks are within the max offset.
func (h *History) CheckFresh() error {
	known := h.growth()
	for _, t := range h.Txns {
		for _, op := range t.Ops {
			if missed := known[op.Key][len(op.Read):]; !t.Past && len(missed) > 0 && missed[0] <= t.Start {
				return fmt.Errorf("%+v read %s stale: it was known to be longer at %v", t, op.Key, missed[0])
			}
		}
	}
	return nil
}

// CheckWatches fails unless each watch saw every append once, in order, with those of a
// transaction together, and nothing at or before a mark after that.
func (h *History) CheckWatches() error {
	writers := h.writers()
	for w, events := range h.Watches {
		lengths, groups := map[string]int{}, map[int]int{} // a transaction's group is the number of marks before it
		var mark, previous Event
		marks := 0
		for _, e := range events {
			if e.Timestamp < previous.Timestamp || !previous.Last && previous.Key != "" && e.Timestamp != previous.Timestamp || e.Key != "" && e.Timestamp <= mark.Timestamp {
				return fmt.Errorf("watch %d: %+v came after %+v, and the mark %v", w, e, previous, mark.Timestamp)
			}
			if previous = e; e.Key != "" {
				final := h.Final[e.Key]
				if lengths[e.Key]++; lengths[e.Key] > len(final) || !slices.Equal(e.List, final[:lengths[e.Key]]) {
					return fmt.Errorf("watch %d: change %d of %s is %+v, and it ended as %v", w, lengths[e.Key], e.Key, e, final)
				}
				writer := writers[e.List[len(e.List)-1]]
				if group, begun := groups[writer]; begun && group != marks {
					return fmt.Errorf("watch %d: a mark came within %+v", w, h.Txns[writer])
				}
				groups[writer] = marks
			}
			if e.Last {
				mark, marks = e, marks+1
			}
		}
		for key, final := range h.Final {
			if lengths[key] != len(final) {
				return fmt.Errorf("watch %d saw %d of the %d changes of %s", w, lengths[key], len(final), key)
			}
		}
	}
	return nil
}

// Check runs every checker, and names the promises that were broken. inSync says that the
// clocks stayed within the max offset.
func (h *History) Check(inSync bool) error {
	if err := h.CheckAtomic(); err != nil {
		return check.Broken("Durable or Once", err)
	}
	err := errors.Join(
		check.Broken("Current", h.CheckSerializable()),
		check.Broken("Repeatable", h.CheckRepeatable()),
		check.Broken("Ordered", h.CheckOrdered()),
		check.Broken("Sessions", h.CheckSessions()),
		check.Broken("Watched", h.CheckWatches()),
	)
	if !inSync {
		return err
	}
	return errors.Join(err, check.Broken("Current", h.CheckFresh()), check.Broken("Sessions", h.CheckStaleness()))
}

// Verify is [History.Check], which also saves a history that fails.
func (h *History) Verify(inSync bool) error { return check.SaveIfFailed(h, h.Check(inSync)) }
