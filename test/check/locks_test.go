package check

import (
	"errors"
	"testing"
	"time"
)

func TestLockCheckers(t *testing.T) {
	const s = time.Second
	write := func(token uint64, id, result int64, start time.Duration) Operation {
		return Operation{Verb: Increment, Key: "k", ID: id, Fence: Fence{"l", token}, Start: start, End: 20 * s, Outcome: Done, Result: Version{result, 1}}
	}
	for name, tc := range map[string]struct {
		spoil     func(first, second *Grant, ops []Operation)
		complaint string
	}{
		"nothing wrong":                  {func(_, _ *Grant, _ []Operation) {}, ""},
		"a late write that was refused":  {func(_, _ *Grant, ops []Operation) { ops[0].Start, ops[0].Outcome = 9*s, NotDone }, ""},
		"a token twice":                  {func(_, second *Grant, _ []Operation) { second.Token = 1 }, "twice"},
		"a falling token":                {func(first, _ *Grant, _ []Operation) { first.Token = 3 }, "lower token"},
		"two holders":                    {func(first, _ *Grant, _ []Operation) { first.Safe = 7 * s }, "was held"},
		"a write after the next grant":   {func(_, _ *Grant, ops []Operation) { ops[0].Start = 7 * s }, "had ended"},
		"a write after the release":      {func(first, _ *Grant, _ []Operation) { first.Released = 2 * s }, "had ended"},
		"a write over the next holder's": {func(_, _ *Grant, ops []Operation) { ops[0].Result.Value, ops[1].Result.Value = 3, 2 }, "took effect after"},
	} {
		grants := []Grant{{Fence: Fence{"l", 1}, Start: 0, End: s, Safe: 2 * s}, {Fence: Fence{"l", 2}, Start: 5 * s, End: 6 * s, Safe: 8 * s}}
		ops := []Operation{write(1, 1, 1, 3*s), write(2, 2, 3, 7*s)}
		tc.spoil(&grants[0], &grants[1], ops)
		wantVerdict(t, name, errors.Join(Exclusive(grants), Fencing(grants, ops)), tc.complaint)
	}
}
