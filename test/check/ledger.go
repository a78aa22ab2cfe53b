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
	unmatched := byKey(slices.DeleteFunc(slices.Clone(record), func(op Operation) bool { return !op.mayHaveWritten() }))
	values := map[string]int64{}
	for _, stored := range history {
		ops, before, after := unmatched[stored.Key], values[stored.Key], stored.Version
		i := slices.IndexFunc(ops, func(op Operation) bool { return op.Outcome == Done && op.wrote(before, after) })
		if i < 0 {
			i = slices.IndexFunc(ops, func(op Operation) bool { return op.wrote(before, after) })
		}
		if i < 0 {
			return fmt.Errorf("%s went from %d to %d at %v, by a write that was refused, repeated or misreported:\n%s",
				stored.Key, before, after.Value, after.Timestamp, transcript(byKey(record)[stored.Key]))
		}
		unmatched[stored.Key], values[stored.Key] = slices.Delete(ops, i, i+1), after.Value
	}
	for _, ops := range unmatched {
		for _, op := range ops {
			if op.Outcome == Done {
				return fmt.Errorf("an acknowledged write was lost: %v", op)
			}
		}
	}
	return nil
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
