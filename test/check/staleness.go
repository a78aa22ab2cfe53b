package check

import (
	"fmt"
	"time"
)

// Staleness fails if a read was past its bound, or missed a write that was acknowledged
// longer before the read began than the staleness that it reported. The keys in acks count
// up from 1, and it holds when each value was acknowledged. A write of unknown outcome
// counts as acknowledged when a later one was.
func Staleness(reads []Read, acks map[string][]time.Duration) error {
	for _, read := range reads {
		if read.Bound != 0 && read.Staleness > read.Bound {
			return fmt.Errorf("%v is past its bound", read)
		}
		for key, found := range read.Found {
			if times := acks[key]; found.Value < int64(len(times)) {
				if age := read.Start - times[found.Value]; age > read.Staleness {
					return fmt.Errorf("%v missed %s = %d, which was acknowledged %v before", read, key, found.Value+1, age)
				}
			}
		}
	}
	return nil
}
