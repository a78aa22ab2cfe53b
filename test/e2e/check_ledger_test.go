package e2e

import (
	"fmt"
	"slices"

	"github.com/tidemark-kv/tidemark/client"
)

// checkLedger compares a record with the stored history, newest first. Every
// acknowledged write must be there once, at its timestamp, and nothing else may
// be, but for writes of unknown outcome, once each. Unlike a read, the history
// also shows a wrong write that was soon overwritten.
func checkLedger(record []operation, history []client.Version) error {
	unmatched := byKey(slices.DeleteFunc(slices.Clone(record), func(op operation) bool { return !op.mayHaveWritten() }))
	values := map[string]int64{}
	for _, stored := range slices.Backward(history) {
		after := version{absent, stored.Timestamp}
		if !stored.Deleted {
			var err error
			if after.value, err = decode(stored.Value); err != nil {
				return err
			}
		}
		ops, before := unmatched[stored.Key], values[stored.Key]
		i := slices.IndexFunc(ops, func(op operation) bool { return op.outcome == done && op.wrote(before, after) })
		if i < 0 {
			i = slices.IndexFunc(ops, func(op operation) bool { return op.wrote(before, after) })
		}
		if i < 0 {
			return fmt.Errorf("%s went from %d to %d at %v, by a write that was refused, repeated or misreported:\n%s",
				stored.Key, before, after.value, after.ts, transcript(byKey(record)[stored.Key]))
		}
		unmatched[stored.Key], values[stored.Key] = slices.Delete(ops, i, i+1), after.value
	}
	for _, ops := range unmatched {
		for _, op := range ops {
			if op.outcome == done {
				return fmt.Errorf("an acknowledged write was lost: %v", op)
			}
		}
	}
	return nil
}

func (op operation) mayHaveWritten() bool {
	// A deletion that finds no value stores nothing.
	return op.outcome == unknown || op.outcome == done && op.verb != get && op.result.value != 0
}

// wrote reports whether op can have replaced the value before with after.
func (op operation) wrote(before int64, after version) bool {
	possible, value := op.step(before)
	return possible && value != before && value == after.value && (op.outcome == unknown || op.result.ts == after.ts)
}
