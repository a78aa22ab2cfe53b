package check

import (
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// The verbs that a [Timeline] has beside Put and Get.
const (
	PutTTL     Verb = "put with a TTL"
	PutAhead   Verb = "put ahead of now"
	Backfill   Verb = "backfill"
	DeleteSpan Verb = "delete span"
	Revert     Verb = "revert"

	Scan         Verb = "scan"
	Diff         Verb = "diff"
	ListVersions Verb = "history"
)

// Timeline is the record of a few keys that take every call which has to do with time. The
// edits alone determine each version of each key, and so every answer of the looks and the
// watch. The calls' starts and ends then tie the store's timestamps to real time.
type Timeline struct {
	// Edits are the writes that took effect. The caller settles an unknown outcome by
	// repeating the write under its request ID.
	Edits []Edit
	Looks []Look
	// Watch began before the first edit, and went on past the last.
	Watch []Event
}

// Edit is a write. No two put the same value.
type Edit struct {
	Verb       Verb
	Keys       []string      // all that its span holds
	Start, End time.Duration // on the test's own clock
	Value      int64
	TTL        time.Duration
	// Chosen is the timestamp to write at, or to revert to.
	Chosen hlc.Timestamp

	// Made is when it came into being: its timestamp, unless it is a backfill.
	Made hlc.Timestamp
	// Count is the number of keys that it says it deleted or reverted.
	Count int
}

// Entry is a version of a key. A deletion's value is [Absent].
type Entry struct {
	Key string
	Version
	Expires hlc.Timestamp
}

// Moment says how a look's timestamp was chosen.
type Moment string

// The moments.
const (
	Current Moment = "current"
	Bounded Moment = "bounded"
	Past    Moment = "past"
)

// Look is a read that was answered.
type Look struct {
	Verb       Verb
	Moment     Moment
	Keys       []string // all that its span holds, in order
	Start, End time.Duration
	// From is where a diff or a history begins.
	From hlc.Timestamp

	Node      string
	Timestamp hlc.Timestamp
	// Collected is up to where a history says that it may lack versions.
	Collected hlc.Timestamp
	// Found is the answer, by key. A diff has its two sides in Before and Found, and a side
	// with no value is an entry with only a key.
	Found, Before []Entry
}

// Event is a watch's. A progress mark has no key.
type Event struct {
	// Entry is the key's new version, or has only the key if that has lost its value.
	Entry            Entry
	Timestamp        hlc.Timestamp
	Expiry           bool
	Superseded, Last bool
}

// Check replays the edits, and compares all else with the result. With inSync, which says that
// clocks stayed within the max offset, current looks must also be up to date.
func (t *Timeline) Check(inSync bool) error {
	m, err := replay(t.Edits, t.Watch)
	if err != nil {
		return Broken("Ordered or Once", err)
	}
	for _, look := range t.Looks {
		if err := m.explain(look); err != nil {
			return Broken("Repeatable", fmt.Errorf("%+v: %w", look, err))
		}
		if err := m.timely(look); inSync && err != nil {
			return Broken("Current", fmt.Errorf("%+v: %w", look, err))
		}
	}
	return Broken("Watched", m.watched(t.Watch))
}
