package check

import (
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// did is an operation on one key, at the timestamp ts.
func did(v Verb, id int64, o Outcome, result int64, ts hlc.Timestamp) Operation {
	start := time.Duration(ts) * time.Second
	return Operation{Verb: v, Key: "k", ID: id, Start: start, End: start + time.Second/2, Outcome: o, Result: Version{result, ts}}
}

func saw(value int64, ts hlc.Timestamp) Operation { return did(Get, 0, Done, value, ts) }

func (op Operation) expecting(value int64) Operation {
	op.Expected.Value = value
	return op
}

func (op Operation) lasting(d time.Duration) Operation {
	op.End = op.Start + d
	return op
}

// wantVerdict fails unless err holds complaint, or both are empty.
func wantVerdict(t *testing.T, name string, err error, complaint string) {
	t.Helper()
	if (err == nil) != (complaint == "") || err != nil && !strings.Contains(err.Error(), complaint) {
		t.Errorf("%s: the verdict is %v, want %q", name, err, complaint)
	}
}

func TestLinearizabilityChecker(t *testing.T) {
	first := did(Put, 1, Done, 1, 1)
	for name, record := range map[string][]Operation{
		"a read during a write":        {first.lasting(time.Hour), saw(Absent, 2), saw(1, 3)},
		"an unknown write lands late":  {first, did(Put, 2, Unknown, 0, 2), saw(1, 3), saw(2, 4)},
		"an unknown write never lands": {first, did(Delete, 2, Unknown, 0, 2), saw(1, 3)},
		"conditions":                   {first, did(PutIfAbsent, 2, ConditionFailed, 0, 2), did(PutIfVersion, 3, Done, 3, 3).expecting(1)},
	} {
		wantVerdict(t, name, Linearizable(record, time.Minute), "")
	}
	for name, record := range map[string][]Operation{
		"a lost write":                  {first, saw(Absent, 2)},
		"a stale read":                  {first, did(Put, 2, Done, 2, 2), saw(1, 3)},
		"a read goes back":              {first.lasting(time.Hour), saw(1, 2), saw(Absent, 3)},
		"a refused write lands":         {did(Put, 1, NotDone, 0, 1), saw(1, 2)},
		"an unknown write lands early":  {saw(1, 1), did(Put, 1, Unknown, 0, 2)},
		"an unknown write lands twice":  {did(Increment, 5, Unknown, 0, 1), saw(10, 2)},
		"an increment counts twice":     {did(Increment, 5, Done, 5, 1), did(Increment, 1, Done, 11, 2)},
		"an insert overwrites":          {first, did(PutIfAbsent, 2, Done, 2, 2)},
		"an old version matches":        {first, did(Put, 2, Done, 2, 2), did(PutIfVersion, 3, Done, 3, 3).expecting(1)},
		"a true condition fails":        {first, did(PutIfVersion, 2, ConditionFailed, 0, 2).expecting(1)},
		"a deletion misses a value":     {first, did(Delete, 2, Done, 0, 2)},
		"a deleted value is read again": {first, did(Delete, 2, Done, 1, 2), saw(1, 3)},
	} {
		wantVerdict(t, name, Linearizable(record, time.Minute), "not linearizable")
	}

	// Refuting the read takes trying every subset of the increments.
	hard := []Operation{saw(1, 100)}
	for i := range int64(50) {
		hard = append(hard, did(Increment, 2+i, Unknown, 0, 1))
	}
	wantVerdict(t, "a check that cannot finish", Linearizable(hard, time.Millisecond), "timed out")
}

func TestLedgerChecker(t *testing.T) {
	const lost, stray = "was lost", "refused, repeated or misreported"
	five := did(Increment, 5, Done, 5, 1)
	for name, tc := range map[string]struct {
		record    []Operation
		stored    []int64 // at the timestamps 1, 2, ...
		complaint string
	}{
		"every write once":             {[]Operation{five, did(Increment, 2, Done, 7, 2), did(Delete, 3, Done, 1, 3)}, []int64{5, 7, Absent}, ""},
		"one unknown write of two":     {[]Operation{did(Put, 1, Unknown, 0, 1), did(Put, 2, Unknown, 0, 2)}, []int64{2}, ""},
		"a lost write":                 {[]Operation{five, did(Put, 2, Done, 2, 2)}, []int64{5}, lost},
		"a lost deletion":              {[]Operation{five, did(Delete, 2, Done, 1, 2)}, []int64{5}, lost},
		"an increment twice":           {[]Operation{five}, []int64{5, 10}, stray},
		"an unknown increment twice":   {[]Operation{did(Increment, 5, Unknown, 0, 1)}, []int64{5, 10}, stray},
		"a refused write, overwritten": {[]Operation{did(Put, 1, NotDone, 0, 1), did(Put, 2, Done, 2, 2)}, []int64{1, 2}, stray},
		"a failed condition writes":    {[]Operation{did(PutIfAbsent, 1, ConditionFailed, 0, 1)}, []int64{1}, stray},
		"another timestamp":            {[]Operation{did(Put, 1, Done, 1, 9)}, []int64{1}, stray},
	} {
		var history []Stored
		for i, value := range tc.stored {
			history = append(history, Stored{"k", Version{value, hlc.Timestamp(i + 1)}})
		}
		wantVerdict(t, name, Ledger(tc.record, history), tc.complaint)
	}
}

func TestTheStoredHistorySettlesUnknownOutcomes(t *testing.T) {
	// Unsettled, the search would try every subset of the increments.
	h := History{Operations: []Operation{saw(51, 100)}, Stored: []Stored{{"k", Version{51, 50}}}}
	for i := range int64(50) {
		h.Operations = append(h.Operations, did(Increment, 2+i, Unknown, 0, 1))
	}
	wantVerdict(t, "one of many lands", h.Check(), "")
	h.Operations = append(h.Operations, saw(Absent, 101))
	wantVerdict(t, "and is then missed", h.Check(), "not linearizable")
}
