package check

import (
	"fmt"
	"slices"
)

// Stored is a version in the store's own history. A deletion's value is [Absent].
type Stored struct {
	Key string
	Version
}

// Ledger compares operations with the stored history, each key's oldest first. Every
// acknowledged write must be there once, at its timestamp, and nothing else may
// be, but for writes of unknown outcome, once each. Unlike a read, the history
// also shows a wrong write that was soon overwritten.
func Ledger(record []Operation, history []Stored) error {
	_, err := settle(record, history)
	return err
}

// settle is [Ledger], and also returns the record with no unknown outcome left: such a write is
// done, at any time after its start, if it is stored, and otherwise not done. An order that explains
// the result explains the record too, and finding it takes no search among the unknown.
func settle(record []Operation, history []Stored) ([]Operation, error) {
	// Of two deletions that fit, the one that began first fits wherever the other does.
	settled := slices.SortedFunc(slices.Values(record), byStart)
	unmatched := map[string][]*Operation{}
	for i, op := range settled {
		if op.mayHaveWritten() {
			unmatched[op.Key] = append(unmatched[op.Key], &settled[i])
		}
	}
	values := map[string]int64{}
	for _, stored := range history {
		ops, before, after := unmatched[stored.Key], values[stored.Key], stored.Version
		i := slices.IndexFunc(ops, func(op *Operation) bool { return op.Outcome == Done && op.wrote(before, after) })
		if i < 0 {
			i = slices.IndexFunc(ops, func(op *Operation) bool { return op.wrote(before, after) })
		}
		if i < 0 {
			return record, fmt.Errorf("%s went from %d to %d at %v, by a write that was refused, repeated or misreported:\n%s",
				stored.Key, before, after.Value, after.Timestamp, transcript(byKey(record)[stored.Key]))
		}
		if op := ops[i]; op.Outcome == Unknown {
			// A deletion's result is the one key that it found.
			op.Outcome, op.End, op.Result = Done, never, Version{max(after.Value, 1), after.Timestamp}
		}
		unmatched[stored.Key], values[stored.Key] = slices.Delete(ops, i, i+1), after.Value
	}
	for _, ops := range unmatched {
		for _, op := range ops {
			if op.Outcome == Done {
				return record, fmt.Errorf("an acknowledged write was lost: %v", op)
			}
			op.Outcome = NotDone
		}
	}
	return settled, nil
}

func (op Operation) mayHaveWritten() bool {
	// A deletion that finds no value stores nothing.
	return op.Outcome == Unknown || op.Outcome == Done && op.Verb != Get && op.Result.Value != 0
}

// wrote reports whether op can have replaced the value before with after.
func (op Operation) wrote(before int64, after Version) bool {
	possible, value := op.step(before)
	return possible && value != before && value == after.Value && (op.Outcome == Unknown || op.Result.Timestamp == after.Timestamp)
}
