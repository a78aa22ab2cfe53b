package hlc

import (
	"cmp"
	"math"
	"strconv"
	"time"
)

// Timestamp is a moment on a hybrid logical clock: 44 bits of Unix
// milliseconds above a 20-bit counter. Integer order is time order, so compare
// with < and step with +1; a full counter carries into the next millisecond.
//
// The zero Timestamp is the start of 1970, and is below any that a clock issues.
type Timestamp uint64

const (
	// Max is the highest timestamp. It lies in the year 2527.
	Max Timestamp = math.MaxUint64

	// MaxCounter is the highest counter within one millisecond.
	MaxCounter = 1<<counterBits - 1

	counterBits = 20
	maxMillis   = int64(Max >> counterBits)
)

// FromTime returns the first timestamp of t's millisecond. A time before 1970
// gives zero, and one past the last millisecond gives [Max].
func FromTime(t time.Time) Timestamp {
	// UnixMilli overflows for extreme times, so look at the seconds first.
	switch seconds := t.Unix(); {
	case seconds < 0:
		return 0
	case seconds > maxMillis/1000:
		return Max
	}
	return pack(t.UnixMilli(), 0)
}

// pack joins milliseconds and a counter, saturating at zero and Max.
func pack(millis int64, counter uint32) Timestamp {
	switch {
	case millis < 0:
		return 0
	case millis > maxMillis:
		return Max
	}
	return Timestamp(millis)<<counterBits | Timestamp(counter)
}

func (t Timestamp) millis() int64 { return int64(t >> counterBits) }

// Time returns t's millisecond, in UTC.
func (t Timestamp) Time() time.Time { return time.UnixMilli(t.millis()).UTC() }

// Counter returns t's place within its millisecond.
func (t Timestamp) Counter() uint32 { return uint32(t & MaxCounter) }

// Add returns t moved by the whole milliseconds in d, with the same counter.
// It saturates at zero and [Max].
func (t Timestamp) Add(d time.Duration) Timestamp {
	return pack(t.millis()+d.Milliseconds(), t.Counter())
}

// Sub returns the time from u to t, ignoring counters. It saturates, as
// [time.Time.Sub] does.
func (t Timestamp) Sub(u Timestamp) time.Duration { return t.Time().Sub(u.Time()) }

// String returns the form that [Parse] reads back, such as
// 2027-01-02T15:04:05.123Z/7: UTC, then the counter.
func (t Timestamp) String() string { return string(t.text()) }

// MarshalText returns the same text as [Timestamp.String]. JSON therefore
// carries a timestamp as a string, which no parser rounds.
func (t Timestamp) MarshalText() ([]byte, error) { return t.text(), nil }

// UnmarshalText accepts what [Parse] does.
func (t *Timestamp) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err != nil {
		return err
	}
	*t = parsed
	return nil
}

func (t Timestamp) text() []byte {
	b := t.Time().AppendFormat(make([]byte, 0, 32), "2006-01-02T15:04:05.000Z")
	return strconv.AppendUint(append(b, '/'), uint64(t.Counter()), 10)
}

// Event is a timestamp with the node that issued it. Two nodes can issue the
// same timestamp but no node issues one twice, so events are totally ordered.
type Event struct {
	Timestamp Timestamp
	Node      uint64
}

// Compare orders events by timestamp, then by node. It returns -1, 0 or +1.
func (e Event) Compare(other Event) int {
	return cmp.Or(cmp.Compare(e.Timestamp, other.Timestamp), cmp.Compare(e.Node, other.Node))
}
