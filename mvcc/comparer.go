package mvcc

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

// Comparer orders engine keys by space, then by key, then newest first. Its
// Split makes bloom filters cover keys rather than versions. Its name is
// stored in the database, and must change if the order ever does.
var Comparer = &pebble.Comparer{
	Name:                 "tidemark.mvcc.v1",
	Split:                split,
	Compare:              compare,
	Equal:                bytes.Equal,
	ComparePointSuffixes: bytes.Compare,
	CompareRangeSuffixes: bytes.Compare,
	AbbreviatedKey:       abbreviate,
	Separator:            separator,
	Successor:            successor,
	ImmediateSuccessor:   immediateSuccessor,
	FormatKey:            pebble.DefaultComparer.FormatKey,
}

func compare(a, b []byte) int {
	i, j := split(a), split(b)
	if i == j {
		// The suffixes line up, so one comparison covers both parts.
		return bytes.Compare(a, b)
	}
	return bytes.Compare(a[:i], b[:j])
}

func abbreviate(key []byte) uint64 {
	return pebble.DefaultComparer.AbbreviatedKey(key[:split(key)])
}

// separator appends a short unversioned key between a and b if there is one,
// and otherwise a itself.
func separator(dst, a, b []byte) []byte {
	start := len(dst)
	bareA, bareB := a[:split(a)-1], b[:split(b)-1]
	if !bytes.Equal(bareA, bareB) {
		dst = pebble.DefaultComparer.Separator(dst, bareA, bareB)
		if bytes.Compare(dst[start:], bareA) > 0 {
			return append(dst, 0)
		}
	}
	return append(dst[:start], a...)
}

// successor does not shorten: it is used once per table, and an exact bound
// spares seeks past the table's last key.
func successor(dst, a []byte) []byte {
	if len(a) == 0 {
		return AppendKey(dst, 0, nil)
	}
	return append(dst, a...)
}

// immediateSuccessor relies on the terminator being the smallest byte: it
// becomes the last byte of the next key.
func immediateSuccessor(dst, prefix []byte) []byte {
	return append(append(dst, prefix...), 0)
}
