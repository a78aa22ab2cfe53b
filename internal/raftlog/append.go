package raftlog

import (
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// Update is what one Raft group asks to have stored.
type Update struct {
	Group uint64
	// HardState is nil, or empty, if it is unchanged.
	HardState *raftpb.HardState
	// Entries are consecutive, and replace any at or after their first index.
	// The log keeps them, so they must not be modified afterwards.
	Entries []*raftpb.Entry
}

// draft is a group as the updates so far in one Append will leave it.
type draft struct {
	state      hardState
	base, last uint64
}

// Append stores the updates in order, all or none, with one write and one sync.
//
// If they change only commit indexes there is no I/O. Those are written with
// the group's next frame, so no later than any entry that follows them.
func (l *Log) Append(updates []Update) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.failure != nil {
		return l.failure
	}
	clear(l.drafts)
	records, mustSync := l.records[:0], false
	for _, u := range updates {
		d := l.draftOf(u.Group)
		for i, e := range u.Entries {
			index := e.GetIndex()
			if index > d.last+1 || (i > 0 && index != u.Entries[i-1].GetIndex()+1) {
				return fmt.Errorf("raft log of group %d: entry %d does not follow entry %d", u.Group, index, d.last)
			}
			// An entry at or below the truncation point has been applied.
			if index > d.base {
				records, mustSync = append(records, entryRecord(u.Group, e)), true
				d.last = index
			}
		}
		if hs := u.HardState; !raft.IsEmptyHardState(hs) {
			mustSync = mustSync || hs.GetTerm() != d.state.term || hs.GetVote() != d.state.vote
			d.state = hardState{hs.GetTerm(), hs.GetVote(), hs.GetCommit()}
		}
		// Repeating an unchanged state carries along a remembered commit index.
		records = append(records, stateRecord(u.Group, d.state))
		l.drafts[u.Group] = d
	}
	err := l.commit(records, mustSync)
	clear(records) // let go of the entries
	l.records = records
	return err
}

func (l *Log) draftOf(group uint64) draft {
	if d, ok := l.drafts[group]; ok {
		return d
	}
	g := l.Group(group)
	return draft{state: g.state, base: g.base.index, last: g.last()}
}

// Align reconciles a group's log with its state machine, which is durably at
// (index, term): after bootstrap, a restart or an installed snapshot.
//
// If the log holds that entry, or is truncated at it, the log is kept and its
// commit index rises to at least index. Otherwise the log is discarded, and
// starts again after that entry, which becomes the commit index. Either way
// the hard state's term rises to at least term, forgetting a vote cast in an
// earlier one. As with Append, a change of commit index alone does no I/O.
func (l *Log) Align(group, index, term uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.failure != nil {
		return l.failure
	}
	g := l.Group(group)
	if index < g.base.index {
		return fmt.Errorf("raft log of group %d is truncated through index %d, but its state is only at %d: %w",
			group, g.base.index, index, ErrStateLost)
	}
	state := g.state
	state.commit = max(state.commit, index)
	if term > state.term {
		state.term, state.vote = term, raft.None
	}
	if held, err := g.term(index); err == nil && held == term {
		return l.commit([]record{stateRecord(group, state)}, state.term != g.state.term)
	}
	state.commit = index // Raft refuses a commit index beyond the log
	return l.commit([]record{stateRecord(group, state), boundsRecord(group, entryID{index, term}, index)}, true)
}
