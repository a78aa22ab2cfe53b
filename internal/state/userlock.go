package state

import (
	"bytes"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

// Users' locks, which have nothing to do with the locks of transactions.
//
//  1. A lock is granted only to the first of its queue, and only at that one's own
//     request. So nobody is granted a lock after its lease has run out.
//  2. Each grant takes the next token. The record is never deleted.

// ReadLock decodes a lock's record, without the claimants whose time is up at now.
func ReadLock(value []byte, now hlc.Timestamp) (*peerpb.LockRecord, error) {
	record := new(peerpb.LockRecord)
	err := record.UnmarshalVT(value)
	drop(record, func(c *peerpb.Claimant) bool { return c.Expires <= uint64(now) })
	return record, err
}

// Position returns how many are ahead of a claimant, or -1 if it is not in the queue.
func Position(record *peerpb.LockRecord, id []byte) int {
	return slices.IndexFunc(record.Queue, func(c *peerpb.Claimant) bool { return bytes.Equal(c.Id, id) })
}

func drop(record *peerpb.LockRecord, match func(*peerpb.Claimant) bool) {
	if len(record.Queue) > 0 && match(record.Queue[0]) {
		record.Granted = 0
	}
	record.Queue = slices.DeleteFunc(record.Queue, match)
}

// lockRecord returns the record at a command's key, provided that the grant with the token,
// unless that is 0, is still held.
func (m *Machine) lockRecord(cmd *peerpb.Command, token uint64) (*peerpb.LockRecord, error) {
	v, _, err := m.meeting(cmd, &kvpb.Condition{Key: cmd.Key})
	if err != nil {
		return nil, err
	}
	record, err := ReadLock(v.Value, hlc.Timestamp(cmd.Stamp))
	if err == nil && token != 0 && (record.Granted == 0 || record.Token != token) {
		err = kvpb.Errorf(kvpb.Error_FENCED, "the lock is not held with token %d: that grant has expired or was released, or was never made", token)
	}
	return record, err
}

func (m *Machine) checkFence(cmd *peerpb.Command) error {
	if cmd.At != 0 && cmd.At != cmd.Stamp {
		return inThePast(cmd)
	}
	record, err := m.lockRecord(cmd, cmd.Fence.Token)
	if err == nil {
		m.restsOn(hlc.Timestamp(record.Queue[0].Expires))
	}
	return err
}

// changeLock applies LOCK or UNLOCK. For LOCK it returns the token, or else minus
// the number that are ahead.
func (m *Machine) changeLock(cmd *peerpb.Command) (answer int64, _ error) {
	record, err := m.lockRecord(cmd, cmd.Token)
	if err != nil {
		return 0, err
	}
	i := Position(record, cmd.Claimant.GetId())
	switch {
	case cmd.Claimant == nil && record.Granted == 0:
		return 0, kvpb.Errorf(kvpb.Error_CONDITION_FAILED, "the lock is not held")
	case cmd.Claimant == nil:
		record.Granted, record.Queue = 0, record.Queue[1:]
	case cmd.Token != 0 && i != 0:
		return 0, kvpb.Errorf(kvpb.Error_FENCED, "token %d was granted to another ID", cmd.Token)
	case cmd.Kind == peerpb.Command_UNLOCK:
		drop(record, func(c *peerpb.Claimant) bool { return bytes.Equal(c.Id, cmd.Claimant.Id) })
	case i < 0 && len(record.Queue) == kvpb.MaxLockQueue:
		return 0, kvpb.Invalid("the lock's queue is at its limit of %d", kvpb.MaxLockQueue)
	default:
		if i < 0 {
			i, record.Queue = len(record.Queue), append(record.Queue, cmd.Claimant)
		}
		expires := uint64(hlc.Timestamp(cmd.Stamp).Add(time.Duration(cmd.TtlMs) * time.Millisecond))
		if cmd.Token != 0 { // a prepared fence may count on the old one
			expires = max(expires, record.Queue[i].Expires)
		}
		record.Queue[i].Expires = expires
		if i == 0 && record.Granted == 0 {
			record.Token, record.Granted = record.Token+1, cmd.Stamp
		}
		if answer = int64(record.Token); i > 0 {
			answer = -int64(i)
		}
	}
	value, err := record.MarshalVT()
	if err != nil {
		return 0, err
	}
	return answer, m.write(landingOf(cmd), &kvpb.Version{Key: cmd.Key, Value: value})
}
