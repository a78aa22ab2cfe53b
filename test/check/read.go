package check

import (
	"fmt"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Read is an answer about some keys at one timestamp. A refusal, such as of collected
// history, is not recorded. Nobody backfills these keys.
type Read struct {
	Start time.Duration // on the test's own clock
	// Bound is the staleness that the caller allowed, or 0 if it named the timestamp.
	Bound time.Duration

	Node      string
	Timestamp hlc.Timestamp
	Staleness time.Duration // as reported
	// Found has every key that was asked about. One with no value has the zero Version.
	Found map[string]Version
}

func (r Read) String() string {
	return fmt.Sprintf("the read begun at %v (bound %v; served by %s at %v, %v stale)", r.Start, r.Bound, r.Node, r.Timestamp, r.Staleness)
}
