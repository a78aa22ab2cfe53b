package mvcc

import (
	"encoding/binary"
	"math"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Space is the first byte of every engine key. No key of one space, whatever
// its bytes, can reach into another.
//
// A space holds either versions or unversioned records, not both. Space 0xFF
// is reserved, because no key could bound it from above.
type Space byte

const (
	// keyOverhead is the space byte and the terminator around a user key.
	keyOverhead = 2
	// suffixLen is the timestamp and the length byte that end a version's key.
	suffixLen = 9
)

// AppendKey appends the unversioned engine key for key, which sorts just
// before all of that key's versions.
func AppendKey(dst []byte, s Space, key []byte) []byte {
	dst = append(dst, byte(s))
	dst = append(dst, key...)
	return append(dst, 0)
}

// Bounds returns the engine keys that enclose everything stored for the keys
// in [start, end). An empty end means the end of the space. Neither bound has
// a suffix, so they suit IngestAndExcise and DeleteRange as well as iterators.
func Bounds(s Space, start, end []byte) (lower, upper []byte) {
	return AppendKey(nil, s, start), appendUpperBound(nil, s, end)
}

func appendUpperBound(dst []byte, s Space, end []byte) []byte {
	if s == math.MaxUint8 {
		panic("mvcc: space 0xFF is reserved")
	}
	if len(end) == 0 {
		s++
	}
	return AppendKey(dst, s, end)
}

// appendSuffix turns an unversioned key into that of its version at ts. The
// timestamp is inverted so that newer versions sort first.
func appendSuffix(prefix []byte, ts hlc.Timestamp) []byte {
	return append(binary.BigEndian.AppendUint64(prefix, ^uint64(ts)), suffixLen)
}

// split returns the length of an engine key without its suffix.
func split(engineKey []byte) int {
	n := len(engineKey)
	if n >= suffixLen && engineKey[n-1] == suffixLen {
		return n - suffixLen
	}
	return n
}

// userKey returns the user key inside an unversioned engine key.
func userKey(prefix []byte) []byte {
	end := len(prefix) - 1
	return prefix[1:end:end]
}

// timestampOf returns the timestamp in a version's engine key.
func timestampOf(engineKey []byte) hlc.Timestamp {
	return hlc.Timestamp(^binary.BigEndian.Uint64(engineKey[len(engineKey)-suffixLen:]))
}

// KeyOf returns the user key inside an engine key.
func KeyOf(engineKey []byte) []byte { return userKey(engineKey[:split(engineKey)]) }
