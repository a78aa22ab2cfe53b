package e2e

import (
	"fmt"
	"time"
)

// checkStaleness fails if a read was past its bound, or missed a write that was
// acknowledged longer before the read began than the staleness that it reported.
// Each key counts up from 1, and acks holds when each value was acknowledged.
func checkStaleness(reads []followerRead, acks map[string][]time.Time) error {
	for _, read := range reads {
		if read.bound != 0 && read.info.Staleness > read.bound {
			return fmt.Errorf("%v is past its bound", read)
		}
		for _, key := range read.keys {
			value := read.found[key].value
			if missed := acks[key][value:]; len(missed) > 0 {
				if age := read.began.Sub(missed[0]); age > read.info.Staleness {
					return fmt.Errorf("%v missed %s = %d, which was acknowledged %v before", read, key, value+1, age)
				}
			}
		}
	}
	return nil
}
