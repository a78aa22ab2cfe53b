package check

import (
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// readAt is a read at ts that found the value which was written at the timestamp value.
func readAt(ts hlc.Timestamp, value int64) Read {
	return Read{Timestamp: ts, Found: map[string]Version{"k": {value, hlc.Timestamp(value)}}}
}

func TestStalenessChecker(t *testing.T) {
	acks := map[string][]time.Duration{"k": {5 * time.Second, 8 * time.Second, 11 * time.Second}}
	for name, tc := range map[string]struct {
		value     int64
		staleness time.Duration
		complaint string
	}{
		"it misses only a later write": {2, 0, ""},
		"it misses none":               {3, 0, ""},
		"it finds an unknown write":    {4, 0, ""},
		"it owns up to a missed write": {1, 3 * time.Second, ""},
		"it understates":               {1, time.Second, "missed"},
		"it understates a missing key": {Absent, 3 * time.Second, "missed"},
		"it is staler than it may be":  {3, 2 * time.Hour, "past its bound"},
	} {
		read := readAt(9, tc.value)
		read.Start, read.Bound, read.Staleness = 10*time.Second, time.Hour, tc.staleness
		wantVerdict(t, name, Staleness([]Read{read}, acks), tc.complaint)
	}
}

func TestRepeatableChecker(t *testing.T) {
	for name, tc := range map[string]struct {
		reads     []Read
		complaint string
	}{
		"one history":                {[]Read{readAt(9, Absent), readAt(5, 5), readAt(4, 2), readAt(4, 2), readAt(1, Absent)}, ""},
		"two answers":                {[]Read{readAt(5, 2), readAt(5, 4)}, "but"},
		"a value vanishes":           {[]Read{readAt(5, 2), readAt(5, Absent)}, "but"},
		"a write lands below a read": {[]Read{readAt(5, 2), readAt(9, 4)}, "but"},
		"a write lands below a miss": {[]Read{readAt(5, Absent), readAt(9, 4)}, "but"},
		"a version after the read's": {[]Read{readAt(5, 6)}, "future"},
	} {
		wantVerdict(t, name, Repeatable(tc.reads), tc.complaint)
	}
}

func TestSessionsChecker(t *testing.T) {
	for name, tc := range map[string]struct {
		last      Step
		complaint string
	}{
		"it reads its write":          {Step{"own", false, 2, 20}, ""},
		"it reads an unknown write":   {Step{"own", false, 3, 21}, ""},
		"it misses its write":         {Step{"own", false, 1, 30}, "went back"},
		"it reads less than before":   {Step{"other", false, 6, 30}, "went back"},
		"it reads at an earlier time": {Step{"third", false, 1, 19}, "not ordered"},
		"it writes at what it read":   {Step{"own", true, 3, 20}, "not ordered"},
	} {
		wantVerdict(t, name, Sessions([][]Step{{{"own", true, 2, 10}, {"other", false, 7, 20}, tc.last}}), tc.complaint)
	}
}
