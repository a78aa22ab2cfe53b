package check

import (
	"cmp"
	"fmt"

	"github.com/tidemark-kv/tidemark/hlc"
)

// watched fails unless a watch told of every version once, in order, and its events add up to
// the keys' snapshot at the end of each timestamp.
func (m model) watched(events []Event) error {
	untold := map[change]Entry{}
	for key, versions := range m {
		for _, v := range versions {
			untold[change{key, v.edit.Made}] = v.at(0)
		}
	}
	state, reached := map[string]Entry{}, hlc.Timestamp(0)
	for _, e := range events {
		key := e.Entry.Key
		if e.Timestamp < reached || e.Timestamp == reached && key != "" {
			return fmt.Errorf("%+v came after all of %v", e, reached)
		}
		switch which := (change{key, e.Timestamp}); {
		case key == "":
		case e.Expiry && state[key].Expires != e.Timestamp:
			return fmt.Errorf("%+v is not the expiry of %+v", e, state[key])
		case e.Expiry:
		case untold[which] != e.Entry:
			return fmt.Errorf("%+v is repeated, or nothing wrote it", e)
		default:
			delete(untold, which)
		}
		if !e.Superseded {
			state[key] = e.Entry
		}
		if !e.Last {
			continue
		}
		reached = e.Timestamp
		for key := range m {
			if _, want := m.newest(key, reached, reached); want.at(reached) != cmp.Or(state[key], Entry{Key: key}) {
				return fmt.Errorf("at %v the events add up to %+v, but the newest version is %+v", reached, state[key], want)
			}
		}
	}
	for which, entry := range untold {
		return fmt.Errorf("it never told of %+v, made at %v", entry, which.made)
	}
	return nil
}
