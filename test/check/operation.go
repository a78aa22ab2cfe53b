package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Verb is a kind of call.
type Verb string

// The verbs of an [Operation].
const (
	Get          Verb = "get"
	Put          Verb = "put"
	PutIfAbsent  Verb = "put if absent"
	PutIfVersion Verb = "put if version"
	Delete       Verb = "delete"
	Increment    Verb = "increment"
)

// Outcome is what a caller was told.
type Outcome string

// The outcomes.
const (
	Done            Outcome = "done"
	ConditionFailed Outcome = "condition failed"
	NotDone         Outcome = "not done"
	Unknown         Outcome = "unknown"
)

// Absent stands for no value. All real values are positive numbers.
const Absent int64 = 0

// never is later than any reading of the test's clock.
const never time.Duration = math.MaxInt64

// Version is what a key held.
type Version struct {
	Value     int64
	Timestamp hlc.Timestamp
}

// Operation is one call on one key, with what came of it.
type Operation struct {
	Verb Verb
	Key  string
	// ID is what a put writes and an increment adds. No two operations share one, and a
	// key that is incremented takes no other write, so each version names its writer.
	ID int64
	// Expected is the condition of PutIfVersion.
	Expected Version
	// Fence, unless zero, is the grant that it was to be refused without.
	Fence Fence

	Start, End time.Duration // on the test's own clock
	Outcome    Outcome
	// Result is what a get found or a write left. For a deletion, its value is the
	// number of keys that had one.
	Result Version
	// Error is for people to read.
	Error string
}

func (op Operation) String() string {
	return fmt.Sprintf("[%v, %v] %s %s (id %d, expecting %d): %s, %d at %v %s",
		op.Start, op.End, op.Verb, op.Key, op.ID, op.Expected.Value, op.Outcome, op.Result.Value, op.Result.Timestamp, op.Error)
}

// step reports whether op can have run on a key that held before, and what it left.
func (op Operation) step(before int64) (possible bool, after int64) {
	after, result := op.ID, op.ID
	switch op.Verb {
	case Get:
		after, result = before, before
	case Delete:
		after, result = Absent, min(before, 1)
	case Increment:
		after, result = before+op.ID, before+op.ID
	case PutIfAbsent, PutIfVersion:
		// A value is written only once, so it stands for its version.
		if before != op.Expected.Value {
			return op.Outcome != Done, before
		}
	}
	return op.Outcome == Unknown || op.Outcome == Done && op.Result.Value == result, after
}

func byKey(ops []Operation) map[string][]Operation {
	groups := map[string][]Operation{}
	for _, op := range ops {
		groups[op.Key] = append(groups[op.Key], op)
	}
	return groups
}

func byStart(a, b Operation) int { return cmp.Compare(a.Start, b.Start) }

func transcript(ops []Operation) string {
	var text strings.Builder
	for _, op := range slices.SortedFunc(slices.Values(ops), byStart) {
		text.WriteString(op.String() + "\n")
	}
	return text.String()
}
