package raftlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

type kind byte

const (
	kindState kind = iota + 1
	kindBounds
	kindEntry
	kindSeal
)

type hardState struct {
	term, vote, commit uint64
}

type entryID struct {
	index, term uint64
}

// record is one change to the log. Writing and recovery apply the same records.
type record struct {
	kind  kind
	group uint64
	state hardState // kindState
	id    entryID   // kindBounds: the truncation point; kindEntry: the entry
	last  uint64    // kindBounds

	// The rest is for kindEntry. Encoding and decoding set size and offset.
	entry  *raftpb.Entry // nil when decoded
	size   uint64        // of the marshalled entry
	offset int           // of the body, from the start of the frame
}

func stateRecord(group uint64, state hardState) record {
	return record{kind: kindState, group: group, state: state}
}

func boundsRecord(group uint64, base entryID, last uint64) record {
	return record{kind: kindBounds, group: group, id: base, last: last}
}

func entryRecord(group uint64, e *raftpb.Entry) record {
	return record{kind: kindEntry, group: group, id: entryID{e.GetIndex(), e.GetTerm()}, entry: e}
}

// fields lists the uvarints of the record, in their order on disk.
func (r *record) fields() [4]*uint64 {
	switch r.kind {
	case kindState:
		return [...]*uint64{&r.group, &r.state.term, &r.state.vote, &r.state.commit}
	case kindEntry:
		return [...]*uint64{&r.group, &r.id.index, &r.id.term, &r.size}
	default:
		return [...]*uint64{&r.group, &r.id.index, &r.id.term, &r.last}
	}
}

// encode appends the record to a frame.
func (r *record) encode(frame []byte) ([]byte, error) {
	if r.kind == kindEntry {
		r.size = uint64(proto.Size(r.entry))
	}
	frame = append(frame, byte(r.kind))
	for _, field := range r.fields() {
		frame = binary.AppendUvarint(frame, *field)
	}
	if r.kind != kindEntry {
		return frame, nil
	}
	r.offset = len(frame)
	frame, err := proto.MarshalOptions{}.MarshalAppend(append(frame, make([]byte, checksumLen)...), r.entry)
	if err != nil {
		return nil, err
	}
	putChecksum(frame[r.offset:])
	return frame, nil
}

var errTruncatedRecord = errors.New("truncated record")

// decode reads the record at frame[pos:], and returns the position after it.
func (r *record) decode(frame []byte, pos int) (int, error) {
	*r = record{kind: kind(frame[pos])}
	if r.kind < kindState || r.kind > kindSeal {
		return 0, fmt.Errorf("record of unknown kind %d", r.kind)
	}
	pos++
	for _, field := range r.fields() {
		v, n := binary.Uvarint(frame[pos:])
		if n <= 0 {
			return 0, errTruncatedRecord
		}
		*field, pos = v, pos+n
	}
	if r.kind != kindEntry {
		return pos, nil
	}
	if r.size > math.MaxUint32 || checksumLen+r.size > uint64(len(frame)-pos) {
		return 0, errTruncatedRecord
	}
	r.offset = pos
	return pos + checksumLen + int(r.size), nil
}

// decodeEntry verifies and unmarshals the body of an entry record.
func decodeEntry(body []byte) (*raftpb.Entry, error) {
	if !checksumMatches(body) {
		return nil, errors.New("entry fails its checksum")
	}
	e := new(raftpb.Entry)
	return e, proto.Unmarshal(body[checksumLen:], e)
}
