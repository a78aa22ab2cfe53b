package mvcc

import (
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Version is the state of one key from Timestamp until its next version.
//
// In a Version that comes from a [Reader], Key and Value are borrowed: they
// must not be modified, and last only until the next call on that Reader or,
// when passed to a visit function, until it returns.
type Version struct {
	Key, Value []byte
	Timestamp  hlc.Timestamp
	// Local is the stamp of the log entry that wrote the version. In a write,
	// zero means the same as Timestamp. Reads always fill it in.
	Local hlc.Timestamp
	// Deleted marks a tombstone, which has no value. An empty value is not one.
	Deleted bool
	// Backfill marks a version that was written into the past, at Local.
	Backfill bool
}

// The flags in the first byte of a stored value.
const (
	flagDeleted byte = 1 << iota
	flagBackfill
	flagLocal // the local timestamp follows

	knownFlags = flagDeleted | flagBackfill | flagLocal
)

const localLen = 8

// Put adds v to the batch, replacing any version of that key with the same
// timestamp. It neither reads nor allocates. It returns the version's logical
// size: its engine key and value, before compression.
func Put(b *pebble.Batch, s Space, v Version) (bytes int, err error) {
	var flags byte
	headerLen := 1
	if v.Deleted {
		flags |= flagDeleted
		v.Value = nil
	}
	if v.Backfill {
		flags |= flagBackfill
	}
	if v.Local != 0 && v.Local != v.Timestamp {
		flags |= flagLocal
		headerLen += localLen
	}

	keyLen, valueLen := keyOverhead+len(v.Key)+suffixLen, headerLen+len(v.Value)
	op := b.SetDeferred(keyLen, valueLen)
	appendSuffix(AppendKey(op.Key[:0], s, v.Key), v.Timestamp)
	op.Value[0] = flags
	if flags&flagLocal != 0 {
		binary.BigEndian.PutUint64(op.Value[1:], uint64(v.Local))
	}
	copy(op.Value[headerLen:], v.Value)
	if err := op.Finish(); err != nil {
		return 0, fmt.Errorf("mvcc: put %q: %w", v.Key, err)
	}
	return keyLen + valueLen, nil
}

// decodeValue fills in the rest of v, whose Key and Timestamp are set.
func (v *Version) decodeValue(stored []byte) error {
	if len(stored) == 0 {
		return v.corrupt("has no header")
	}
	flags, rest := stored[0], stored[1:]
	if flags&^knownFlags != 0 {
		return v.corrupt(fmt.Sprintf("has unknown flags %#02x; a newer release may have written it", flags))
	}
	v.Deleted, v.Backfill = flags&flagDeleted != 0, flags&flagBackfill != 0
	v.Local = v.Timestamp
	if flags&flagLocal != 0 {
		if len(rest) < localLen {
			return v.corrupt("has a truncated header")
		}
		v.Local, rest = hlc.Timestamp(binary.BigEndian.Uint64(rest)), rest[localLen:]
	}
	v.Value = rest[:len(rest):len(rest)]
	return nil
}

func (v *Version) corrupt(problem string) error {
	return fmt.Errorf("mvcc: the version of %q at %v %s", v.Key, v.Timestamp, problem)
}

// Decode returns the version that an engine key and its value stand for. It borrows both.
func Decode(engineKey, stored []byte) (Version, error) {
	v := Version{Key: KeyOf(engineKey), Timestamp: timestampOf(engineKey)}
	err := v.decodeValue(stored)
	return v, err
}
