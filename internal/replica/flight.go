package replica

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// entryBytes is where a log entry is cut. One larger command gets its own.
	entryBytes = 1 << 20
	// stuckTime is how long callers wait for a range that commits nothing. A leader whose
	// followers answer beats but take no entries keeps its term, and they would fill the node.
	stuckTime = 10 * time.Second
)

// batch is the commands of one log entry.
type batch struct {
	commands []*peerpb.Command
	bytes    int
	// keys and wide hold all that the commands may write.
	keys [][]byte
	wide []*kvpb.Span
	// sealed keeps a command alone in its entry.
	sealed bool
	// first is when a beat first found it to be the oldest, or 0.
	first time.Duration

	done    chan struct{} // closed once results or err is set
	results []*peerpb.Result
	err     error
}

// end releases the batch's callers, unless they have been told that it is stuck.
func (b *batch) end(results []*peerpb.Result, err error) {
	if b.err == nil {
		b.results, b.err = results, err
		close(b.done)
	}
}

// flight holds a leader's commands from their stamping until they are applied
// or its term ends, whether or not their callers still wait.
type flight struct {
	batches  []*batch // in log order, which is the order of their stamps
	proposed int      // how many of them Raft has
	bytes    int
	// newest finds the last batch that writes a key. It is keyed by hash, since
	// a collision only makes a read wait for longer.
	newest map[uint64]*batch
}

var keySeed = maphash.MakeSeed()

func hashKey(key []byte) uint64 { return maphash.Bytes(keySeed, key) }

// fewKeys is how many keys of one command are listed one by one.
const fewKeys = 16

// add takes a stamped command, and returns its batch and its place there.
func (f *flight) add(cmd *peerpb.Command, size int) (*batch, int) {
	n, alone := len(f.batches), cmd.Kind == peerpb.Command_SPLIT || cmd.Kind == peerpb.Command_CHECKSUM
	if n == f.proposed || alone || f.batches[n-1].sealed || f.batches[n-1].bytes+size > entryBytes {
		f.batches = append(f.batches, &batch{done: make(chan struct{}), sealed: alone})
	}
	b := f.batches[len(f.batches)-1]
	b.commands = append(b.commands, cmd)
	b.bytes += size
	f.bytes += size
	switch {
	case cmd.Kind == peerpb.Command_DELETE_SPAN, cmd.Kind == peerpb.Command_SPLIT:
		// Once a split is applied elsewhere, its keys may be written there.
		b.wide = append(b.wide, &kvpb.Span{Start: cmd.Key, End: cmd.End})
	case cmd.Kind == peerpb.Command_COLLECT: // it changes nothing that may be read
	case len(cmd.Versions) > fewKeys:
		byKey := func(a, b *kvpb.Version) int { return bytes.Compare(a.Key, b.Key) }
		b.wide = append(b.wide, &kvpb.Span{Start: slices.MinFunc(cmd.Versions, byKey).Key, End: kvpb.After(slices.MaxFunc(cmd.Versions, byKey).Key)})
	case len(cmd.Versions) > 0:
		for _, v := range cmd.Versions {
			f.list(b, v.Key)
		}
	case cmd.Kind <= peerpb.Command_INCREMENT, cmd.Kind == peerpb.Command_LOCK, cmd.Kind == peerpb.Command_UNLOCK:
		f.list(b, cmd.Key)
	}
	return b, len(b.commands) - 1
}

func (f *flight) list(b *batch, key []byte) {
	if f.newest == nil {
		f.newest = map[uint64]*batch{}
	}
	f.newest[hashKey(key)], b.keys = b, append(b.keys, key)
}

// land ends the oldest batch. A leader's entries apply in the order proposed.
func (f *flight) land(results []*peerpb.Result) {
	b := f.batches[0]
	f.batches = slices.Delete(f.batches, 0, 1)
	f.proposed--
	f.bytes -= b.bytes
	for _, key := range b.keys {
		if h := hashKey(key); f.newest[h] == b {
			delete(f.newest, h)
		}
	}
	b.end(results, nil)
}

// age releases every caller once the oldest batch has been that for too long. The
// batches stay in flight, since they may yet apply.
func (f *flight) age(rangeID uint64, now time.Duration) {
	if len(f.batches) == 0 {
		return
	}
	oldest := f.batches[0]
	if oldest.first = cmp.Or(oldest.first, now); now-oldest.first > stuckTime {
		for _, b := range f.batches {
			b.sealed = true
			b.end(nil, kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "range %d has committed nothing for %v", rangeID, stuckTime))
		}
	}
}

// stuck reports whether the callers in flight have been sent away.
func (f *flight) stuck() bool { return len(f.batches) > 0 && f.batches[0].err != nil }

// abandon ends every batch. Those that Raft has may yet be committed by another leader.
func (f *flight) abandon(rangeID uint64) {
	for i, b := range f.batches {
		code := kvpb.Error_UNAVAILABLE
		if i < f.proposed {
			code = kvpb.Error_OUTCOME_UNKNOWN
		}
		b.end(nil, kvpb.Errorf(code, "range %d lost its leader", rangeID))
	}
	*f = flight{}
}

// prepares reports whether any command in flight may take locks.
func (f *flight) prepares() bool {
	return slices.ContainsFunc(f.batches, func(b *batch) bool {
		return slices.ContainsFunc(b.commands, (*peerpb.Command).Prepares)
	})
}

// oldest returns the lowest stamp in flight, or hlc.Max.
func (f *flight) oldest() hlc.Timestamp {
	if len(f.batches) == 0 {
		return hlc.Max
	}
	return hlc.Timestamp(f.batches[0].commands[0].Stamp)
}

// blocking returns the batch that must be applied before a read can see its keys
// as of reach, or nil.
func (f *flight) blocking(read *peerpb.Read, reach hlc.Timestamp) *batch {
	if f.oldest() > reach {
		return nil
	}
	var newest *batch
	if read.Kind == peerpb.Read_GET {
		newest = f.newest[hashKey(read.Start)]
	}
	span := read.Span()
	for _, b := range slices.Backward(f.batches) {
		if b == newest || slices.ContainsFunc(b.wide, span.Overlaps) || read.Kind != peerpb.Read_GET && slices.ContainsFunc(b.keys, span.Holds) {
			return b
		}
	}
	return nil
}
