package state

import (
	"bytes"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

const (
	// cachedRecords bounds the decoded records that a range holds between entries.
	cachedRecords = 1024
	// A sweep looks at sweepLength records, after sweepAfter new ones or after
	// sweepEvery. It outpaces the arrival of records, so they cannot pile up.
	sweepLength = 1024
	sweepAfter  = sweepLength / 4
	sweepEvery  = 10 * time.Second
	// namedLifetime covers a repeat that begins at the last moment, on a slow clock,
	// and is then resent for as long as a ticket allows.
	namedLifetime = 2*kvpb.ResultLifetime + time.Minute
)

// records holds the results that make a write take effect at most once. A
// record has a lane for each write that its client may have under way, so a
// busy client costs one engine key per entry rather than one per write.
//
// An expired lane counts as empty whether or not it has been swept, so replicas
// may sweep at different moments and still agree.
type records struct {
	db      *pebble.DB
	rangeID uint64
	cache   map[string]*record
	dirty   []*record

	created   int    // since the last sweep
	nextSweep uint64 // a stamp
	sweepFrom []byte
}

type record struct {
	peerpb.RequestRecord
	key   []byte
	dirty bool
}

func newRecords(db *pebble.DB, rangeID uint64) records {
	return records{db: db, rangeID: rangeID, cache: map[string]*record{}}
}

// lane returns the place for a command's result.
func (rs *records) lane(cmd *peerpb.Command) (*peerpb.Lane, error) {
	r := rs.cache[string(cmd.Record)]
	if r == nil {
		r = &record{key: recordKey(rs.rangeID, string(cmd.Record))}
		if found, err := load(rs.db, r.key, r); err != nil {
			return nil, err
		} else if !found {
			rs.created++
		}
		rs.cache[string(cmd.Record)] = r
	}
	for len(r.Lanes) <= int(cmd.Lane) {
		r.Lanes = append(r.Lanes, new(peerpb.Lane))
	}
	return r.Lanes[cmd.Lane], nil
}

// Answered reports whether a range would answer a stamped command from its records,
// without evaluating it.
func (e *Engine) Answered(rangeID uint64, cmd *peerpb.Command) (bool, error) {
	if len(cmd.Record) == 0 {
		return false, nil
	}
	rs := newRecords(e.DB, rangeID)
	lane, err := rs.lane(cmd)
	return err == nil && earlierResult(lane, cmd) != nil, err
}

// earlierResult returns the answer to a command that must not be evaluated, or nil.
func earlierResult(lane *peerpb.Lane, cmd *peerpb.Command) *peerpb.Result {
	kept := cmd.Stamp <= lane.KeepUntil
	var why *kvpb.Error
	switch {
	case kept && cmd.Sequence == lane.Sequence && bytes.Equal(cmd.Fingerprint, lane.Fingerprint):
		return lane.Result
	case kept && cmd.Sequence == lane.Sequence:
		why = kvpb.Invalid("the request ID was recently used for a different request")
	case kept && cmd.Sequence < lane.Sequence:
		why = kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "the ticket's lane has moved on, so its result is no longer kept")
	case cmd.Stamp > cmd.Deadline:
		why = kvpb.Errorf(kvpb.Error_OUTCOME_UNKNOWN, "the write's deadline, %v, has passed, so its result is no longer kept", hlc.Timestamp(cmd.Deadline))
	default:
		return nil
	}
	why.Recorded = true // trying again would not help
	return failed(cmd, why)
}

// keep stores a result in the lane that [records.lane] gave for the command.
func (rs *records) keep(lane *peerpb.Lane, cmd *peerpb.Command, result *peerpb.Result) {
	lane.Sequence, lane.Fingerprint, lane.Result = cmd.Sequence, nil, result
	if len(cmd.Fingerprint) > 0 {
		lane.Fingerprint = bytes.Clone(cmd.Fingerprint)
		lane.KeepUntil = max(lane.KeepUntil, uint64(hlc.Timestamp(cmd.Stamp).Add(namedLifetime)))
	}
	rs.guard(lane, cmd)
}

// guard has a lane refuse copies of a command until its deadline, also once the
// lane has moved on.
func (rs *records) guard(lane *peerpb.Lane, cmd *peerpb.Command) {
	lane.KeepUntil = max(lane.KeepUntil, cmd.Deadline)
	if r := rs.cache[string(cmd.Record)]; !r.dirty {
		r.dirty = true
		rs.dirty = append(rs.dirty, r)
	}
}

// save adds the entry's changes to its batch. No later stamp is at or below closed.
func (rs *records) save(b *pebble.Batch, closed uint64) error {
	// First, so that a record which is swept and written anew survives.
	if rs.created >= sweepAfter || closed >= rs.nextSweep {
		if err := rs.sweep(b, closed); err != nil {
			return err
		}
	}
	for _, r := range rs.dirty {
		if err := store(b, r.key, r); err != nil {
			return err
		}
		r.dirty = false
	}
	clear(rs.dirty)
	rs.dirty = rs.dirty[:0]
	if len(rs.cache) > cachedRecords {
		clear(rs.cache)
	}
	return nil
}

// sweep deletes expired records, going on from where it last stopped.
func (rs *records) sweep(b *pebble.Batch, closed uint64) error {
	length := max(sweepLength, 4*rs.created)
	rs.created, rs.nextSweep = 0, uint64(hlc.Timestamp(closed).Add(sweepEvery))
	bounds := localBounds(recordSpace, rs.rangeID)
	if rs.sweepFrom != nil {
		bounds.Lower, rs.sweepFrom = rs.sweepFrom, nil
	}
	return each(rs.db, bounds, func(key, value []byte) error {
		if length--; length < 0 {
			rs.sweepFrom = bytes.Clone(key)
			return errEnough
		}
		var r peerpb.RequestRecord
		if err := r.UnmarshalVTUnsafe(value); err != nil || slices.ContainsFunc(r.Lanes, func(l *peerpb.Lane) bool { return l.KeepUntil > closed }) {
			return err
		}
		return b.Delete(key, nil)
	})
}
