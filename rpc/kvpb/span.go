package kvpb

import (
	"bytes"
	"slices"
)

// After returns the first key that sorts after key.
func After(key []byte) []byte { return append(slices.Clip(key), 0) }

// Holds reports whether key is in [start, end). An empty end is open.
func Holds(start, end, key []byte) bool {
	return bytes.Compare(key, start) >= 0 && (len(end) == 0 || bytes.Compare(key, end) < 0)
}
