package check

import (
	"fmt"
	"slices"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Step is a session's call that succeeded, on a key whose value only ever rises. A write
// of unknown outcome is left out: the session need not see it, and may.
type Step struct {
	Key   string
	Wrote bool
	Value int64
	// Timestamp is where the write landed, or as of when the key was read.
	Timestamp hlc.Timestamp
}

// Sessions fails if a session, given as its steps in order, read less than it had written
// or read before, or if its timestamps went back.
func Sessions(sessions [][]Step) error {
	for i, steps := range sessions {
		known, floor := map[string]int64{}, hlc.Timestamp(0)
		for _, step := range steps {
			if step.Value < known[step.Key] {
				return fmt.Errorf("session %d knew that %s = %d, and went back to %+v", i, step.Key, known[step.Key], step)
			}
			if step.Timestamp < floor || step.Wrote && step.Timestamp == floor {
				return fmt.Errorf("session %d had reached %v, and %+v is not ordered after that", i, floor, step)
			}
			known[step.Key], floor = step.Value, step.Timestamp
		}
	}
	return nil
}

// writesAsReads returns what each write says of a read at its timestamp.
func writesAsReads(sessions [][]Step) (reads []Read) {
	for _, step := range slices.Concat(sessions...) {
		if step.Wrote {
			reads = append(reads, Read{Node: "its writer", Timestamp: step.Timestamp, Found: map[string]Version{step.Key: {step.Value, step.Timestamp}}})
		}
	}
	return reads
}
