package check

import (
	"cmp"
	"fmt"
	"slices"
)

// Repeatable fails if two reads disagree about what a key held at some timestamp,
// whenever they were made and whoever served them. A read that finds a version also says
// that the key held it ever since it was written.
func Repeatable(reads []Read) error {
	previous := map[string]Read{}
	for _, read := range slices.SortedFunc(slices.Values(reads), func(a, b Read) int { return cmp.Compare(a.Timestamp, b.Timestamp) }) {
		for key, found := range read.Found {
			since := found.Timestamp
			if found.Value == Absent {
				since = read.Timestamp
			}
			if since > read.Timestamp {
				return fmt.Errorf("%v found %s = %v, which is from its future", read, key, found)
			}
			if other, ok := previous[key]; ok && other.Timestamp >= since && other.Found[key] != found {
				return fmt.Errorf("%v found %s = %v, but %v found %v", read, key, found, other, other.Found[key])
			}
			previous[key] = read
		}
	}
	return nil
}
