package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-kv/tidemark/hlc"
)

// expirySlack is how far from real time an expiry may be: a default max offset each for the
// writer's clock and the reader's.
const expirySlack = time.Second

// explain fails unless a look's answer is the model's at the look's timestamp.
func (m model) explain(look Look) error {
	if !slices.IsSortedFunc(look.Found, func(a, b Entry) int { return cmp.Compare(a.Key, b.Key) }) {
		return errors.New("its keys are out of order")
	}
	explained := 0
	for _, key := range look.Keys {
		found := entriesOf(key, look.Found)
		explained += len(found)
		var err error
		switch look.Verb {
		case ListVersions:
			err = m.explainVersions(look, key, found)
		case Diff:
			err = m.explainDiff(look, key, entriesOf(key, look.Before), found)
		default:
			if answers := m.answers(look, key, look.Timestamp); len(found) > 1 || !slices.Contains(answers, append(found, Entry{Key: key})[0]) {
				err = fmt.Errorf("it should have found one of %+v", answers)
			}
		}
		if err != nil {
			return err
		}
	}
	if explained < len(look.Found) {
		return errors.New("it found a key outside its span")
	}
	return nil
}

func entriesOf(key string, all []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return e.Key != key })
}

// sees reports whether a look, reading at ts, must see a version at or below that, and whether
// it may. A read of the past shows a later backfill once its replica has applied that.
func (look Look) sees(v modelVersion, ts hlc.Timestamp) (must, may bool) {
	must = v.edit.Made <= look.Timestamp
	may = (must || look.Moment == Past || ts < look.Timestamp) && v.edit.Start <= look.End
	return must, may
}

// answers returns all that a look may find of key at ts.
func (m model) answers(look Look, key string, ts hlc.Timestamp) (answers []Entry) {
	for _, v := range slices.Backward(m.upTo(key, ts)) {
		must, may := look.sees(v, ts)
		if may {
			answers = append(answers, v.at(ts))
		}
		if must {
			return answers
		}
	}
	return append(answers, Entry{Key: key})
}

func (m model) explainDiff(look Look, key string, before, after []Entry) error {
	befores, afters := m.answers(look, key, look.From), m.answers(look, key, look.Timestamp)
	for _, b := range befores {
		for _, a := range afters {
			if b.differs(a) && slices.Equal(before, []Entry{b}) && slices.Equal(after, []Entry{a}) || !b.differs(a) && len(after) == 0 {
				return nil
			}
		}
	}
	return fmt.Errorf("the key went from one of %+v to one of %+v", befores, afters)
}

func (m model) explainVersions(look Look, key string, found []Entry) error {
	for _, v := range slices.Backward(m.upTo(key, look.Timestamp)) {
		if v.Timestamp <= look.From {
			break
		}
		switch must, may := look.sees(v, look.Timestamp); {
		case may && len(found) > 0 && found[0] == v.Entry:
			found = found[1:]
		case must && v.Timestamp > look.Collected:
			return fmt.Errorf("it lacks %+v", v.Entry)
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("nothing wrote %+v", found[0])
	}
	return nil
}

// timely fails if a current look is at odds with the test's own clock.
func (m model) timely(look Look) error {
	if look.Moment != Current {
		return nil
	}
	for _, key := range look.Keys {
		i, seen := m.newest(key, look.Timestamp, look.Timestamp)
		if later := m[key][i+1:]; len(later) > 0 && later[0].acked < look.Start {
			return fmt.Errorf("it missed a version of %s that was acknowledged at %v", key, later[0].acked)
		}
		if i < 0 || m[key][i].edit.Verb != PutTTL {
			continue
		}
		put, live := m[key][i].edit, seen.at(look.Timestamp).Value != Absent
		if live && look.Start > put.End+put.TTL+expirySlack || !live && look.End < put.Start+put.TTL-expirySlack {
			return fmt.Errorf("%+v did not expire on time", *put)
		}
	}
	return nil
}
