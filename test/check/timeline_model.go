package check

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// model has each key's versions, oldest first. Nothing is ever collected from it.
type model map[string][]modelVersion

type modelVersion struct {
	Entry
	edit *Edit
	// acked is when this version, or any above it, was first acknowledged.
	acked time.Duration
}

// at returns what a read at ts finds, if this is the newest version that it sees.
func (e Entry) at(ts hlc.Timestamp) Entry {
	if e.Value == Absent || e.Expires != 0 && e.Expires <= ts {
		return Entry{Key: e.Key}
	}
	return e
}

func (e Entry) differs(other Entry) bool { return e.Value != other.Value || e.Expires != other.Expires }

// upTo returns the versions of key at or below ts.
func (m model) upTo(key string, ts hlc.Timestamp) []modelVersion {
	versions := m[key]
	return versions[:sort.Search(len(versions), func(i int) bool { return versions[i].Timestamp > ts })]
}

// newest returns the index of key's newest version at or below ts that had been made by
// asOf, and that version. The index is -1 if there is none.
func (m model) newest(key string, ts, asOf hlc.Timestamp) (int, Entry) {
	for i, v := range slices.Backward(m.upTo(key, ts)) {
		if v.edit.Made <= asOf {
			return i, v.Entry
		}
	}
	return -1, Entry{Key: key}
}

// change is a key and a timestamp at which it was written.
type change struct {
	key  string
	made hlc.Timestamp
}

// replay applies edits in the order in which they came into being.
func replay(edits []Edit, watch []Event) (model, error) {
	announced := map[change]Entry{}
	for _, e := range watch {
		if !e.Expiry {
			announced[change{e.Entry.Key, e.Timestamp}] = e.Entry
		}
	}
	m := model{}
	for _, edit := range slices.SortedFunc(slices.Values(edits), func(a, b Edit) int { return cmp.Compare(a.Made, b.Made) }) {
		count := 0
		for _, key := range edit.Keys {
			// Where the edit had a choice, the watch tells which it took.
			effects := m.effects(&edit, key)
			entry := effects[max(0, slices.IndexFunc(effects, func(e Entry) bool { return e.at(0) == announced[change{key, edit.Made}] }))]
			if entry == noEffect {
				continue
			}
			below := m.upTo(key, entry.Timestamp)
			if len(below) > 0 && below[len(below)-1].Timestamp == entry.Timestamp {
				return nil, fmt.Errorf("%+v replaced the version of %+v", edit, *below[len(below)-1].edit)
			}
			m[key], count = slices.Insert(m[key], len(below), modelVersion{Entry: entry, edit: &edit}), count+1
		}
		if (edit.Verb == DeleteSpan || edit.Verb == Revert) && count != edit.Count {
			return nil, fmt.Errorf("%+v should have changed %d keys", edit, count)
		}
		if edit.Verb == PutAhead && edit.Made != edit.Chosen {
			return nil, fmt.Errorf("%+v missed its time", edit)
		}
	}
	return m, m.noteAcks()
}

var noEffect Entry

// effects returns each version that an edit may give a key. Only one that looks before it
// commits has a choice: a value may have expired in between, or a backfill landed.
func (m model) effects(edit *Edit, key string) (effects []Entry) {
	now := edit.Made
	entry, deletion := Entry{Key: key, Version: Version{edit.Value, now}}, Entry{Key: key, Version: Version{Absent, now}}
	_, newest := m.newest(key, now, now)
	restore := func(old Entry, expired bool) {
		if old.differs(newest.at(now)) {
			effects = append(effects, Entry{key, Version{old.Value, now}, old.Expires})
		} else if effects = append(effects, noEffect); expired {
			effects = append(effects, deletion)
		}
	}
	switch edit.Verb {
	case PutTTL:
		entry.Expires = now.Add(edit.TTL)
	case Backfill:
		entry.Timestamp = edit.Chosen
	case DeleteSpan:
		restore(deletion, newest.Value != Absent)
		return effects
	case Revert:
		for _, v := range slices.Backward(m.upTo(key, edit.Chosen)) {
			restore(v.at(now), v.at(edit.Chosen) != v.at(now))
			if v.edit.Verb != Backfill || v.edit.End < edit.Start {
				return effects
			}
		}
		restore(deletion, false)
		return effects
	}
	return []Entry{entry}
}

// noteAcks fills in acked. It fails if a write landed below one that had been acknowledged
// before it began, which only a backfill may.
func (m model) noteAcks() error {
	for key, versions := range m {
		acked := never
		for i, v := range slices.Backward(versions) {
			if v.edit.Verb != Backfill && acked < v.edit.Start {
				return fmt.Errorf("%+v landed below a version of %s that was acknowledged at %v", *v.edit, key, acked)
			}
			acked = min(acked, v.edit.End)
			versions[i].acked = acked
		}
	}
	return nil
}
