package state

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// EntryFormat is the version of log entries that this code writes, and the
// newest that it applies.
const EntryFormat = 1

// Machine applies one range's log, in order and from one goroutine. Any error
// that it returns leaves it unusable: the node must stop.
type Machine struct {
	engine  *Engine
	state   *peerpb.RangeState
	records records
	locks   *Locks
	recent  recent
	// attempts holds the deadline of each that has a record, by a hash of its ID.
	attempts map[uint64]uint64

	// Of the entry being applied.
	batch   *pebble.Batch
	reader  *mvcc.Reader // nil until a command reads
	child   *peerpb.RangeState
	written []Write
	// Of the command being applied.
	deferred   *[]*kvpb.Version // for a share: its writes go here
	validUntil hlc.Timestamp    // the first expiry of what it has read
}

// NewMachine continues from a state that is in the engine.
func NewMachine(engine *Engine, s *peerpb.RangeState) (*Machine, error) {
	m := &Machine{engine: engine, state: s, records: newRecords(engine.DB, s.Range.Id), locks: new(Locks), attempts: map[uint64]uint64{}}
	m.recent = recent{slots: &engine.written, start: hlc.Timestamp(s.Closed) + 1}
	return m, m.loadLocks()
}

// State returns the state after the last entry. It is never modified.
func (m *Machine) State() *peerpb.RangeState { return m.state }

// Child returns the range that the last entry split off, or nil.
func (m *Machine) Child() *peerpb.RangeState { return m.child }

// Written returns the versions that the last entry wrote, until the next is applied.
func (m *Machine) Written() []Write { return m.written }

// Locks returns the range's locks, which any goroutine may look at.
func (m *Machine) Locks() *Locks { return m.locks }

// Encode returns the log entry that holds the commands.
func Encode(commands []*peerpb.Command) ([]byte, error) {
	return (&peerpb.Entry{Format: EntryFormat, Commands: commands}).MarshalVT()
}

// Apply applies an entry, which may be empty, and returns each command's result.
// The results must not be modified. Once the caller has made the new state
// visible, it must call [Locks.Tidy].
func (m *Machine) Apply(index, term uint64, data []byte) ([]*peerpb.Result, error) {
	var entry peerpb.Entry
	if err := entry.UnmarshalVTUnsafe(data); err != nil {
		return nil, fmt.Errorf("log entry %d is malformed: %w", index, err)
	}
	if entry.Format > EntryFormat {
		return nil, fmt.Errorf("log entry %d has format %d, and this version knows only up to %d: upgrade this node", index, entry.Format, EntryFormat)
	}
	if slices.ContainsFunc(entry.Commands, func(cmd *peerpb.Command) bool { return !cmd.WellFormed() }) {
		return nil, fmt.Errorf("log entry %d is malformed: a command lacks a part", index)
	}
	m.begin(index, term)
	results := make([]*peerpb.Result, len(entry.Commands))
	for i, cmd := range entry.Commands {
		var err error
		if results[i], err = m.run(cmd); err != nil {
			_ = m.closeReader() // it only repeats the error, but Pebble cannot close while it is open
			return nil, fmt.Errorf("applying log entry %d: %w", index, err)
		}
		// Writes timed for one moment share a stamp, and may span entries.
		if m.state.Closed = cmd.Stamp; cmd.At == cmd.Stamp {
			m.state.Closed--
		}
	}
	return results, m.commit()
}

// ChangeReplicas applies an entry that changed the range's Raft configuration.
func (m *Machine) ChangeReplicas(index, term uint64, voters, learners []uint64) error {
	m.begin(index, term)
	d := m.state.Range
	m.state.Range = &peerpb.Descriptor{
		Id: d.Id, Space: d.Space, Start: d.Start, End: d.End,
		Generation: d.Generation + 1, Voters: voters, Learners: learners,
	}
	for _, id := range slices.Concat(d.Voters, d.Learners) {
		if !slices.Contains(voters, id) && !slices.Contains(learners, id) {
			m.state.Range.Removed = id
		}
	}
	return m.commit()
}

// successor returns a state that inherits all else from old.
func successor(old *peerpb.RangeState, d *peerpb.Descriptor, index, term uint64) *peerpb.RangeState {
	return &peerpb.RangeState{
		Range: d, Index: index, Term: term,
		Closed: old.Closed, Bytes: old.Bytes, Forgotten: old.Forgotten, Resolved: old.Resolved, Remembered: old.Remembered,
		Threshold: old.Threshold, LastWrite: old.LastWrite, LastMarker: old.LastMarker,
	}
}

func (m *Machine) begin(index, term uint64) {
	m.state, m.child = successor(m.state, m.state.Range, index, term), nil
	clear(m.written)
	m.batch, m.written = m.engine.DB.NewBatch(), m.written[:0]
	if cap(m.written) > 4096 {
		m.written = nil
	}
}

// index makes the batch readable. That slows each write, so it waits for the first read.
func (m *Machine) index() error {
	if m.batch.Indexed() {
		return nil
	}
	plain := m.batch
	m.batch = m.engine.DB.NewIndexedBatch()
	return errors.Join(m.batch.Apply(plain, nil), plain.Close())
}

// data returns a reader that sees what earlier commands wrote, but not what is
// written from now on.
func (m *Machine) data() (_ *mvcc.Reader, err error) {
	if m.reader != nil {
		m.reader.Refresh()
	} else if err = m.index(); err == nil {
		m.reader, err = mvcc.NewReader(m.batch)
	}
	return m.reader, err
}

func (m *Machine) closeReader() error {
	r := m.reader
	if m.reader = nil; r == nil {
		return nil
	}
	return r.Close()
}

func (m *Machine) commit() error {
	if err := m.closeReader(); err != nil {
		return err
	}
	if err := errors.Join(m.records.save(m.batch, m.state.Closed), Save(m.batch, m.state)); err != nil {
		return err
	}
	return m.engine.Commit(m.batch)
}

// run applies one command.
func (m *Machine) run(cmd *peerpb.Command) (*peerpb.Result, error) {
	d := m.state.Range
	if !kvpb.Holds(d.Start, d.End, cmd.Key) {
		return failed(cmd, kvpb.Unavailable("range %d does not hold the key", d.Id)), nil
	}
	if cmd.Prepares() {
		return m.prepare(cmd)
	}
	switch cmd.Kind {
	case peerpb.Command_COLLECT:
		return &peerpb.Result{Stamp: cmd.Stamp}, m.collect(cmd)
	case peerpb.Command_INQUIRE:
		return m.inquire(cmd)
	case peerpb.Command_RESOLVE:
		return m.resolve(cmd)
	case peerpb.Command_FORGET:
		return &peerpb.Result{Stamp: cmd.Stamp}, m.forget(min(cmd.At, cmd.Stamp))
	case peerpb.Command_SPLIT:
		return &peerpb.Result{Stamp: cmd.Stamp}, m.split(cmd)
	case peerpb.Command_CHECKSUM:
		return &peerpb.Result{Stamp: cmd.Stamp, Index: m.state.Index, Range: d}, nil
	}
	return m.applyOnce(cmd)
}

// applyOnce evaluates a command, unless its request record shows an earlier copy.
func (m *Machine) applyOnce(cmd *peerpb.Command) (*peerpb.Result, error) {
	lane, err := m.records.lane(cmd)
	if err != nil {
		return nil, err
	}
	if result := earlierResult(lane, cmd); result != nil {
		return result, nil
	}
	if (cmd.Kind == peerpb.Command_COMMIT || cmd.Kind == peerpb.Command_DELETE_SPAN) && !cmd.Within(m.state.Range.Span()) {
		return &peerpb.Result{Stamp: cmd.Stamp, Misplaced: true}, nil
	}
	if lock := m.locks.blocking(cmd); lock != nil {
		return lock.blocks(cmd), nil
	}
	result, err := m.evaluate(cmd)
	if refusal, ok := errors.AsType[*kvpb.Error](err); ok {
		refusal.Recorded = true
		// A conflict is final for its snapshot, so it needs no record. One under a
		// request ID would bar the transaction's next run.
		if result = failed(cmd, refusal); refusal.Code == kvpb.Error_CONFLICT {
			return result, nil
		}
	} else if err != nil {
		return nil, err
	}
	m.records.keep(lane, cmd, result)
	return result, nil
}

func failed(cmd *peerpb.Command, why *kvpb.Error) *peerpb.Result {
	return &peerpb.Result{Stamp: cmd.Stamp, Error: why}
}

func (m *Machine) space() mvcc.Space { return mvcc.Space(m.state.Range.Space) }
