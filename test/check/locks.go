package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Fence names one grant of a lock.
type Fence struct {
	Lock  string
	Token uint64
}

// Grant is a lock that a client was told it held. One whose answer was lost is left out.
type Grant struct {
	Fence
	// Start and End are those of the call that took it.
	Start, End time.Duration
	// Safe is when its holder began to give it up, or else the earliest that it could expire.
	Safe time.Duration
	// Released, unless 0, is when its release was acknowledged.
	Released time.Duration
}

// Exclusive fails if a lock was granted while another grant was sure to be held.
func Exclusive(grants []Grant) error {
	previous := map[string]Grant{}
	for _, g := range byToken(grants) {
		if earlier, ok := previous[g.Lock]; ok && g.End < earlier.Safe {
			return fmt.Errorf("%+v was granted while %+v was held", g, earlier)
		}
		previous[g.Lock] = g
	}
	return nil
}

// Fencing fails if tokens do not rise with time, or if a fenced operation took effect after
// its grant had ended. Fenced operations are increments of keys that only one lock guards,
// so their results give their order.
func Fencing(grants []Grant, ops []Operation) error {
	ended := map[Fence]time.Duration{} // when a grant was first known to be over
	next := map[string]Grant{}         // of those with higher tokens, the first to be granted
	for _, g := range slices.Backward(byToken(grants)) {
		if _, repeated := ended[g.Fence]; repeated {
			return fmt.Errorf("the token of %+v was given twice", g)
		}
		later := cmp.Or(next[g.Lock], Grant{End: never})
		if later.End < g.Start {
			return fmt.Errorf("%+v has a lower token than the earlier %+v", g, later)
		}
		if ended[g.Fence] = min(later.End, cmp.Or(g.Released, never)); g.End < later.End {
			next[g.Lock] = g
		}
	}
	fenced := slices.DeleteFunc(slices.Clone(ops), func(op Operation) bool { return op.Fence.Token == 0 || op.Outcome != Done })
	slices.SortFunc(fenced, func(a, b Operation) int { return cmp.Compare(a.Result.Value, b.Result.Value) })
	previous := map[string]Operation{}
	for _, op := range fenced {
		if op.Start > ended[op.Fence] {
			return fmt.Errorf("%v took effect, though its grant %v had ended by %v", op, op.Fence, ended[op.Fence])
		}
		if earlier := previous[op.Key]; earlier.Fence.Token > op.Fence.Token {
			return fmt.Errorf("%v of grant %v took effect after %v of grant %v", op, op.Fence, earlier, earlier.Fence)
		}
		previous[op.Key] = op
	}
	return nil
}

func byToken(grants []Grant) []Grant {
	return slices.SortedFunc(slices.Values(grants), func(a, b Grant) int { return cmp.Compare(a.Token, b.Token) })
}
