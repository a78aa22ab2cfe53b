package state

import (
	"errors"
	"hash/maphash"
	"maps"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// A range's part in the commit protocol, which package txn describes.
//
//  1. A share's standing goes from none to prepared or aborted, and from prepared
//     to committed or aborted. It never changes otherwise.
//  2. The range that holds a share's first key speaks for the share. A share is
//     prepared only there, and only if all of it fits.
//  3. A record outlives every prepared share of its attempt. After that the answer
//     is "unknown", never "aborted".

// standing returns what the range has said of a command's attempt, or nil.
func (m *Machine) standing(cmd *peerpb.Command) (*peerpb.Result, error) {
	a := cmd.Attempt
	if a.Deadline < m.state.Forgotten {
		unknown := kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "the commit's deadline, %v, has passed, so its outcome is no longer kept", hlc.Timestamp(a.Deadline))
		unknown.Recorded = true // asking again would not help
		return failed(cmd, unknown), nil
	}
	if l := m.locks.Of(a.Id); l != nil && !l.ended {
		return l.result, nil
	}
	if _, known := m.attempts[maphash.Bytes(seed, a.Id)]; !known {
		return nil, nil
	}
	if err := m.index(); err != nil {
		return nil, err
	}
	var record peerpb.AttemptRecord
	_, err := load(m.batch, attemptKey(m.state.Range.Id, a.Deadline, a.Id), &record)
	return record.Result, err
}

func (m *Machine) remember(a *peerpb.Attempt, record *peerpb.AttemptRecord) (*peerpb.Result, error) {
	m.state.Remembered = max(m.state.Remembered, a.Deadline)
	m.note(a.Id, a.Deadline)
	return record.Result, store(m.batch, attemptKey(m.state.Range.Id, a.Deadline, a.Id), record)
}

func (m *Machine) note(id []byte, deadline uint64) {
	h := maphash.Bytes(seed, id)
	m.attempts[h] = max(m.attempts[h], deadline)
}

func (m *Machine) abort(cmd *peerpb.Command, why *peerpb.Result) (*peerpb.Result, error) {
	why.Stamp, why.Standing = cmd.Stamp, peerpb.Result_ABORTED
	return m.remember(cmd.Attempt, &peerpb.AttemptRecord{Result: why})
}

func (m *Machine) inquire(cmd *peerpb.Command) (*peerpb.Result, error) {
	if result, err := m.standing(cmd); result != nil || err != nil {
		return result, err
	}
	return m.abort(cmd, new(peerpb.Result))
}

func (m *Machine) prepare(cmd *peerpb.Command) (*peerpb.Result, error) {
	if result, err := m.standing(cmd); result != nil || err != nil {
		return result, err
	}
	if !m.state.Range.Span().Covers(cmd.Attempt.Share.Span) {
		return m.abort(cmd, &peerpb.Result{Misplaced: true})
	}
	if len(cmd.Record) > 0 {
		lane, err := m.records.lane(cmd)
		if err != nil {
			return nil, err
		}
		if earlier := earlierResult(lane, cmd); earlier != nil {
			return m.abort(cmd, &peerpb.Result{Earlier: earlier})
		}
	}
	// A share waits only for younger ones, so no two wait for each other.
	switch lock := m.locks.blocking(cmd); {
	case cmd.Yield, cmd.Stamp > cmd.Attempt.Deadline, lock != nil && compareAge(lock.prepare, cmd) < 0:
		return m.abort(cmd, new(peerpb.Result))
	case lock != nil:
		return lock.blocks(cmd), nil
	}

	var writes []*kvpb.Version
	m.deferred, m.validUntil = &writes, hlc.Max
	result, err := m.evaluate(cmd)
	m.deferred = nil
	if refusal, ok := errors.AsType[*kvpb.Error](err); ok || result.Resume != nil && !cmd.Stepwise {
		return m.abort(cmd, &peerpb.Result{Error: refusal, Resume: result.Resume})
	} else if err != nil {
		return nil, err
	}
	result.Standing, result.Others, result.ValidUntil = peerpb.Result_PREPARED, cmd.Attempt.Others, uint64(m.validUntil)
	cmd.Versions, cmd.Value = writes, nil
	record := &peerpb.AttemptRecord{Prepare: cmd, Result: result}
	m.locks.add(record)
	return m.remember(cmd.Attempt, record)
}

// resolve ends the range's share of an attempt. The command's stamp is above the
// commit, which its sender had heard of, and so is every later write to these keys.
func (m *Machine) resolve(cmd *peerpb.Command) (*peerpb.Result, error) {
	result := &peerpb.Result{Stamp: cmd.Stamp}
	if d := m.state.Range; !d.Span().Covers(&kvpb.Span{Start: cmd.Key, End: cmd.End}) {
		result.Resume = d.End
	}
	lock := m.locks.Of(cmd.Attempt.Id)
	if lock == nil || lock.ended {
		var err error
		if cmd.Outcome.Standing == peerpb.Result_ABORTED {
			_, err = m.inquire(cmd) // its prepare may still be on the way
		}
		return result, err
	}
	m.locks.end(lock)
	if cmd.Outcome.Standing == peerpb.Result_COMMITTED {
		if err := m.finish(lock.prepare, cmd); err != nil {
			return nil, err
		}
	}
	_, err := m.remember(cmd.Attempt, &peerpb.AttemptRecord{Result: cmd.Outcome})
	return result, err
}

// finish writes what a share prepared and, at home, the request's result.
func (m *Machine) finish(prepare, resolve *peerpb.Command) error {
	outcome := resolve.Outcome
	l := landing{at: outcome.Stamp, local: prepare.Stamp}
	m.state.Resolved = max(m.state.Resolved, l.at)
	if len(prepare.Record) > 0 {
		lane, err := m.records.lane(prepare)
		if err != nil {
			return err
		}
		// The client has had its answer, and may have used the lane again.
		if lane.KeepUntil < resolve.Stamp || lane.Sequence < prepare.Sequence {
			m.records.keep(lane, prepare, &peerpb.Result{Stamp: outcome.Stamp, Deleted: outcome.Deleted, Value: outcome.Value, Resume: outcome.Resume})
		} else {
			m.records.guard(lane, prepare)
		}
	}
	return m.writeAll(l, prepare.Versions, prepare.Backfill)
}

// forget drops the records of attempts whose deadline is below a timestamp, at or
// below which no range has a prepared share any more.
func (m *Machine) forget(below uint64) error {
	if below <= m.state.Forgotten {
		return nil
	}
	id, from := m.state.Range.Id, m.state.Forgotten
	m.state.Forgotten = below
	maps.DeleteFunc(m.attempts, func(_, deadline uint64) bool { return deadline < below })
	return m.batch.DeleteRange(attemptKey(id, from, nil), attemptKey(id, below, nil), nil)
}
