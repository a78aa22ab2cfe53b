package replica

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/internal/disk"
	"github.com/tidemark-kv/tidemark/internal/state"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// tableBytes is where a snapshot's files are cut.
const tableBytes = 32 << 20

func (s *Store) incomingDir() string { return s.FS.PathJoin(s.Dir, "incoming") }

// ReceiveSnapshot writes a streamed range to files, and swaps them in at once.
// Until then the old data keeps being served, and a failure changes nothing.
func (s *Store) ReceiveSnapshot(ctx context.Context, next func() (*peerpb.SnapshotChunk, error)) (err error) {
	chunk, err := next()
	if err != nil {
		return err
	}
	st := chunk.State
	if st.GetRange() == nil || chunk.Replica == 0 || ReplicaOn(st.Range, s.Node) != chunk.Replica {
		return fmt.Errorf("the snapshot is not for a replica on node %d", s.Node)
	}
	r, err := s.roomFor(st.Range)
	if err := cmp.Or(err, s.affords(st, r)); err != nil {
		return err
	}
	files := &tables{store: s, dir: s.FS.PathJoin(s.incomingDir(), rand.Text()), spans: state.Spans(st.Range), markers: s.db.NewBatch()}
	defer func() { err = errors.Join(err, files.finish(), files.markers.Close(), s.FS.RemoveAll(files.dir)) }()
	if err := files.begin(); err != nil {
		return err
	}
	for {
		if len(chunk.Keys) != len(chunk.Values) {
			return errors.New("a chunk of the snapshot is malformed")
		}
		for i, key := range chunk.Keys {
			if err := files.add(key, chunk.Values[i]); err != nil {
				return err
			}
		}
		if chunk.Last {
			break
		}
		if chunk, err = next(); err != nil {
			return err
		}
	}
	if err := errors.Join(files.reach(len(files.spans)-1), files.finish()); err != nil {
		return err
	}
	return s.install(ctx, st, files)
}

// install replaces the replica's data, and restarts it as if from a crash. Raft
// never sees the snapshot: it holds only committed state, so it is safe to take
// from any leader as long as it is ahead.
//
// A crash after the ingest leaves the log behind the state, which start repairs.
func (s *Store) install(ctx context.Context, st *peerpb.RangeState, files *tables) error {
	s.installing.Lock()
	defer s.installing.Unlock()
	r, err := s.roomFor(st.Range)
	if err != nil {
		return err
	}
	data := files.spans[len(files.spans)-1]
	if r != nil {
		defer r.resume()
		if err := r.pause(ctx); err != nil || r.state.Load().Index >= st.Index {
			return err
		}
		// Keys that were split off meanwhile go too. Their range gets its own snapshot.
		if old := r.Descriptor(); !bytes.Equal(old.End, st.Range.End) {
			spans := state.Spans(old)
			data = spans[len(spans)-1]
		}
	}
	if !files.markers.Empty() {
		if err := errors.Join(s.db.Apply(files.markers, pebble.NoSync), s.flush(ctx)); err != nil {
			return err
		}
	}
	if r != nil { // the new data may lack keys, or history, that the old state promises
		r.tenancy.Add(1)
		defer r.tenancy.Add(1)
		defer func(span *kvpb.Span) { s.Hub.TellAll(span, s.Clock.Last()) }(r.Descriptor().Span())
	}
	s.Hub.TellAll(st.Range.Span(), s.Clock.Last()) // first, or an idle watch could skip the new data
	_, err = s.db.IngestAndExcise(s.ctx, files.paths, nil, nil, pebble.KeyRange{Start: data.Lower, End: data.Upper})
	if err = errors.Join(err, s.engine.Replaced()); err == nil && r == nil {
		err = s.add(st)
	} else if err == nil {
		err = r.start(st)
	}
	if err != nil {
		s.stop(fmt.Errorf("installing a snapshot of range %d: %w", st.Range.Id, err))
		return err
	}
	s.Logger.Info("installed a snapshot", "range", st.Range.Id, "index", st.Index, "bytes", st.Bytes)
	return nil
}

// roomFor returns the replica that a snapshot would replace, if any. It refuses one
// with keys of another: that one has yet to apply a split, or to be deleted.
func (s *Store) roomFor(d *peerpb.Descriptor) (*Replica, error) {
	s.changing.Lock() // so that no split is half done
	defer s.changing.Unlock()
	r := s.Replica(d.Id)
	if id := ReplicaOn(d, s.Node); r != nil && r.id != id || r == nil && s.lived(d.Id, id) {
		return nil, fmt.Errorf("node %d holds another replica of range %d, or has deleted that one", s.Node, d.Id)
	}
	if i := slices.IndexFunc(s.Replicas(), func(o *Replica) bool { return state.Overlap(o.Descriptor(), d) }); r == nil && i >= 0 {
		return nil, fmt.Errorf("node %d still holds keys of range %d in range %d", s.Node, d.Id, s.Replicas()[i].rangeID)
	}
	return r, nil
}

// pause stops the replica's Raft node, and waits for its tasks.
func (r *Replica) pause(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pauses++
	return r.await(ctx, func() bool { return r.appending+r.applying == 0 })
}

func (r *Replica) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pauses--
	r.schedule()
}

// tables writes a snapshot's keys, which come in order, as files for Pebble. The
// last span is cleared by excision, and each other by a tombstone in its file.
type tables struct {
	store   *Store
	dir     string
	spans   []state.Bounds
	span    int // the one being written
	paths   []string
	w       *sstable.Writer // nil between files
	bytes   int
	markers *pebble.Batch // made from the versions
}

func (t *tables) begin() error {
	if err := t.store.FS.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	t.span = -1
	return t.reach(0)
}

// reach moves on to a span.
func (t *tables) reach(span int) error {
	for t.span < span {
		if err := t.finish(); err != nil {
			return err
		}
		if t.span++; t.span == len(t.spans)-1 {
			break
		}
		if err := t.open(); err != nil {
			return err
		}
		if err := t.w.DeleteRange(t.spans[t.span].Lower, t.spans[t.span].Upper); err != nil {
			return err
		}
	}
	return nil
}

func (t *tables) add(key, value []byte) error {
	compare, last := t.store.options.Comparer.Compare, len(t.spans)-1
	for t.span < last && compare(key, t.spans[t.span].Upper) >= 0 {
		if err := t.reach(t.span + 1); err != nil {
			return err
		}
	}
	if span := t.spans[t.span]; compare(key, span.Lower) < 0 || compare(key, span.Upper) >= 0 {
		return fmt.Errorf("the snapshot holds engine key %x, which is outside its range", key)
	}
	if t.w == nil {
		if err := t.open(); err != nil {
			return err
		}
	}
	if err := t.w.Set(key, value); err != nil {
		return err
	}
	if t.span == last {
		v, err := mvcc.Decode(key, value)
		if err := cmp.Or(err, state.Mark(t.markers, v)); err != nil {
			return err
		}
	}
	if t.bytes += len(key) + len(value); t.span == last && t.bytes >= tableBytes {
		return t.finish()
	}
	return nil
}

func (t *tables) open() error {
	s := t.store
	path := s.FS.PathJoin(t.dir, fmt.Sprintf("%d.sst", len(t.paths)))
	file, err := s.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	t.paths, t.bytes = append(t.paths, path), 0
	t.w = sstable.NewWriter(objstorageprovider.NewFileWritable(s.Space.Sparing(file, disk.Compaction)), s.options.MakeWriterOptions(0, s.db.TableFormat()))
	return nil
}

// finish closes and syncs the file that is being written, if any.
func (t *tables) finish() error {
	w := t.w
	if t.w = nil; w == nil {
		return nil
	}
	return w.Close()
}
