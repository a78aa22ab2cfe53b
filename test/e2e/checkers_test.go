package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
)

// did is an operation on one key, at the timestamp ts.
func did(v verb, id int64, o outcome, result int64, ts hlc.Timestamp) operation {
	start := time.Duration(ts) * time.Second
	return operation{verb: v, key: "k", id: id, start: start, end: start + time.Second/2, outcome: o, result: version{result, ts}}
}

func saw(value int64, ts hlc.Timestamp) operation { return did(get, 0, done, value, ts) }

func (op operation) expecting(value int64) operation {
	op.expected.value = value
	return op
}

func (op operation) lasting(d time.Duration) operation {
	op.end = op.start + d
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
	first := did(put, 1, done, 1, 1)
	for name, record := range map[string][]operation{
		"a read during a write":        {first.lasting(time.Hour), saw(absent, 2), saw(1, 3)},
		"an unknown write lands late":  {first, did(put, 2, unknown, 0, 2), saw(1, 3), saw(2, 4)},
		"an unknown write never lands": {first, did(del, 2, unknown, 0, 2), saw(1, 3)},
		"conditions":                   {first, did(putIfAbsent, 2, conditionFailed, 0, 2), did(putIfVersion, 3, done, 3, 3).expecting(1)},
	} {
		wantVerdict(t, name, checkLinearizable(record, patience), "")
	}
	for name, record := range map[string][]operation{
		"a lost write":                  {first, saw(absent, 2)},
		"a stale read":                  {first, did(put, 2, done, 2, 2), saw(1, 3)},
		"a read goes back":              {first.lasting(time.Hour), saw(1, 2), saw(absent, 3)},
		"a refused write lands":         {did(put, 1, notDone, 0, 1), saw(1, 2)},
		"an unknown write lands early":  {saw(1, 1), did(put, 1, unknown, 0, 2)},
		"an unknown write lands twice":  {did(incr, 5, unknown, 0, 1), saw(10, 2)},
		"an increment counts twice":     {did(incr, 5, done, 5, 1), did(incr, 1, done, 11, 2)},
		"an insert overwrites":          {first, did(putIfAbsent, 2, done, 2, 2)},
		"an old version matches":        {first, did(put, 2, done, 2, 2), did(putIfVersion, 3, done, 3, 3).expecting(1)},
		"a true condition fails":        {first, did(putIfVersion, 2, conditionFailed, 0, 2).expecting(1)},
		"a deletion misses a value":     {first, did(del, 2, done, 0, 2)},
		"a deleted value is read again": {first, did(del, 2, done, 1, 2), saw(1, 3)},
	} {
		wantVerdict(t, name, checkLinearizable(record, patience), "not linearizable")
	}

	// Refuting the read takes trying every subset of the increments.
	hard := []operation{saw(1, 100)}
	for i := range int64(50) {
		hard = append(hard, did(incr, 2+i, unknown, 0, 1))
	}
	wantVerdict(t, "a check that cannot finish", checkLinearizable(hard, time.Millisecond), "timed out")
}

func TestLedgerChecker(t *testing.T) {
	const lost, stray = "was lost", "refused, repeated or misreported"
	five := did(incr, 5, done, 5, 1)
	for name, tc := range map[string]struct {
		record    []operation
		stored    []int64 // at the timestamps 1, 2, ...
		complaint string
	}{
		"every write once":             {[]operation{five, did(incr, 2, done, 7, 2), did(del, 3, done, 1, 3)}, []int64{5, 7, absent}, ""},
		"one unknown write of two":     {[]operation{did(put, 1, unknown, 0, 1), did(put, 2, unknown, 0, 2)}, []int64{2}, ""},
		"a lost write":                 {[]operation{five, did(put, 2, done, 2, 2)}, []int64{5}, lost},
		"a lost deletion":              {[]operation{five, did(del, 2, done, 1, 2)}, []int64{5}, lost},
		"an increment twice":           {[]operation{five}, []int64{5, 10}, stray},
		"an unknown increment twice":   {[]operation{did(incr, 5, unknown, 0, 1)}, []int64{5, 10}, stray},
		"a refused write, overwritten": {[]operation{did(put, 1, notDone, 0, 1), did(put, 2, done, 2, 2)}, []int64{1, 2}, stray},
		"a failed condition writes":    {[]operation{did(putIfAbsent, 1, conditionFailed, 0, 1)}, []int64{1}, stray},
		"another timestamp":            {[]operation{did(put, 1, done, 1, 9)}, []int64{1}, stray},
	} {
		var history []client.Version
		for i, value := range slices.Backward(tc.stored) {
			history = append(history, client.Version{Key: "k", Value: encode(value), Timestamp: hlc.Timestamp(i + 1), Deleted: value == absent})
		}
		wantVerdict(t, name, checkLedger(tc.record, history), tc.complaint)
	}
}

func TestStalenessChecker(t *testing.T) {
	began := time.Now()
	acks := map[string][]time.Time{"k": {began.Add(-5 * time.Second), began.Add(-2 * time.Second), began.Add(time.Second)}}
	for name, tc := range map[string]struct {
		value     int64
		staleness time.Duration
		complaint string
	}{
		"it misses only a later write": {2, 0, ""},
		"it misses none":               {3, 0, ""},
		"it owns up to a missed write": {1, 3 * time.Second, ""},
		"it understates":               {1, time.Second, "missed"},
		"it understates a missing key": {absent, 3 * time.Second, "missed"},
		"it is staler than it may be":  {3, 2 * time.Hour, "past its bound"},
	} {
		read := followerRead{
			keys: []string{"k"}, bound: time.Hour, began: began,
			info: client.ReadInfo{Staleness: tc.staleness}, found: map[string]version{"k": {value: tc.value}},
		}
		wantVerdict(t, name, checkStaleness([]followerRead{read}, acks), tc.complaint)
	}
}
