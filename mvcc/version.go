package mvcc

import (
	"encoding/binary"
	"fmt"
	"math/bits"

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
	// Expires, unless zero, is when the version turns into a deletion.
	Expires hlc.Timestamp
	// Deleted marks a tombstone, which has no value. An empty value is not one.
	Deleted bool
	// Backfill marks a version that was written into the past, at Local.
	Backfill bool
}

// The flags in the first byte of a stored value.
const (
	flagDeleted byte = 1 << iota
	flagBackfill
	flagLocal   // the local timestamp follows
	flagExpires // and then the expiry

	knownFlags = flagDeleted | flagBackfill | flagLocal | flagExpires
)

const timestampLen = 8

// Put adds v to the batch, replacing any version of that key with the same
// timestamp. It neither reads nor allocates. It returns the version's logical
// size: its engine key and value, before compression.
func Put(b *pebble.Batch, s Space, v Version) (bytes int, err error) {
	var flags byte
	header := make([]byte, 1, 1+2*timestampLen)
	if v.Deleted {
		flags |= flagDeleted
		v.Value = nil
	}
	if v.Backfill {
		flags |= flagBackfill
	}
	if v.Local != 0 && v.Local != v.Timestamp {
		flags |= flagLocal
		header = binary.BigEndian.AppendUint64(header, uint64(v.Local))
	}
	if v.Expires != 0 {
		flags |= flagExpires
		header = binary.BigEndian.AppendUint64(header, uint64(v.Expires))
	}
	header[0] = flags

	keyLen, valueLen := keyOverhead+len(v.Key)+suffixLen, len(header)+len(v.Value)
	op := b.SetDeferred(keyLen, valueLen)
	appendSuffix(AppendKey(op.Key[:0], s, v.Key), v.Timestamp)
	copy(op.Value[copy(op.Value, header):], v.Value)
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
	v.Local, v.Expires = v.Timestamp, 0
	if len(rest) < bits.OnesCount8(flags&(flagLocal|flagExpires))*timestampLen {
		return v.corrupt("has a truncated header")
	}
	if flags&flagLocal != 0 {
		v.Local, rest = hlc.Timestamp(binary.BigEndian.Uint64(rest)), rest[timestampLen:]
	}
	if flags&flagExpires != 0 {
		v.Expires, rest = hlc.Timestamp(binary.BigEndian.Uint64(rest)), rest[timestampLen:]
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

// Birth is when the version came into being for reads of the present.
func (v *Version) Birth() hlc.Timestamp {
	if v.Backfill {
		return max(v.Timestamp, v.Local)
	}
	return v.Timestamp
}

// LiveAt reports whether the version is neither a deletion nor expired by ts.
func (v *Version) LiveAt(ts hlc.Timestamp) bool {
	return !v.Deleted && (v.Expires == 0 || ts < v.Expires)
}

// Remove adds the removal of a version to the batch. bytes is about its size.
func Remove(b *pebble.Batch, s Space, key []byte, ts hlc.Timestamp, bytes uint32) error {
	return b.DeleteSized(appendSuffix(AppendKey(make([]byte, 0, 128), s, key), ts), bytes, nil)
}
