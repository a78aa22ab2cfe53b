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
	batch   *pebble.Batch // of the entry being applied
}

// NewMachine continues from a state that is in the engine.
func NewMachine(engine *Engine, s *peerpb.RangeState) *Machine {
	return &Machine{engine: engine, state: s, records: newRecords(engine.DB, s.Range.Id)}
}

// State returns the state after the last entry. It is never modified.
func (m *Machine) State() *peerpb.RangeState { return m.state }

// Encode returns the log entry that holds the commands.
func Encode(commands []*peerpb.Command) ([]byte, error) {
	return (&peerpb.Entry{Format: EntryFormat, Commands: commands}).MarshalVT()
}

// Apply applies an entry, which may be empty, and returns each command's result.
// The results must not be modified.
func (m *Machine) Apply(index, term uint64, data []byte) ([]*peerpb.Result, error) {
	var entry peerpb.Entry
	if err := entry.UnmarshalVTUnsafe(data); err != nil {
		return nil, fmt.Errorf("log entry %d is malformed: %w", index, err)
	}
	if entry.Format > EntryFormat {
		return nil, fmt.Errorf("log entry %d has format %d, and this version knows only up to %d: upgrade this node", index, entry.Format, EntryFormat)
	}
	// An index makes earlier commands visible to later ones, but slows each write.
	m.begin(index, term, slices.ContainsFunc(entry.Commands, readsFirst))
	results := make([]*peerpb.Result, len(entry.Commands))
	for i, cmd := range entry.Commands {
		var err error
		if results[i], err = m.applyOnce(cmd); err != nil {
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
	m.begin(index, term, false)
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

func (m *Machine) begin(index, term uint64, indexed bool) {
	old := m.state
	m.state = &peerpb.RangeState{Range: old.Range, Index: index, Term: term, Closed: old.Closed, Bytes: old.Bytes}
	if indexed {
		m.batch = m.engine.DB.NewIndexedBatch()
	} else {
		m.batch = m.engine.DB.NewBatch()
	}
}

func (m *Machine) commit() error {
	if err := errors.Join(m.records.save(m.batch, m.state.Closed), Save(m.batch, m.state)); err != nil {
		return err
	}
	return m.engine.Commit(m.batch)
}

// applyOnce evaluates a command, unless its request record shows an earlier copy.
func (m *Machine) applyOnce(cmd *peerpb.Command) (*peerpb.Result, error) {
	if !m.covers(cmd) {
		return failed(cmd, kvpb.Unavailable("range %d does not hold the key", m.state.Range.Id)), nil
	}
	lane, err := m.records.lane(cmd)
	if err != nil {
		return nil, err
	}
	if result := earlierResult(lane, cmd); result != nil {
		return result, nil
	}
	result, err := m.evaluate(cmd)
	if refusal, ok := errors.AsType[*kvpb.Error](err); ok {
		refusal.Recorded = true
		result = failed(cmd, refusal)
	} else if err != nil {
		return nil, err
	}
	m.records.keep(lane, cmd, result)
	return result, nil
}

func failed(cmd *peerpb.Command, why *kvpb.Error) *peerpb.Result {
	return &peerpb.Result{Stamp: cmd.Stamp, Error: why}
}

// covers reports whether the range holds every key that the command names. A
// span needs only its start here, and is cut at the range's end.
func (m *Machine) covers(cmd *peerpb.Command) bool {
	d := m.state.Range
	if cmd.Kind == peerpb.Command_IMPORT {
		return !slices.ContainsFunc(cmd.Versions, func(v *kvpb.Version) bool { return !kvpb.Holds(d.Start, d.End, v.Key) })
	}
	return kvpb.Holds(d.Start, d.End, cmd.Key)
}

func (m *Machine) space() mvcc.Space { return mvcc.Space(m.state.Range.Space) }

// write adds a version at ts. One below the command's stamp is a backfill.
func (m *Machine) write(cmd *peerpb.Command, key, value []byte, deleted bool, ts uint64) error {
	size, err := mvcc.Put(m.batch, m.space(), mvcc.Version{
		Key: key, Value: value, Deleted: deleted,
		Timestamp: hlc.Timestamp(ts), Local: hlc.Timestamp(cmd.Stamp), Backfill: ts < cmd.Stamp,
	})
	m.state.Bytes += uint64(size)
	return err
}
