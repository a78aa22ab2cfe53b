package mvcc

import "github.com/tidemark-kv/tidemark/hlc"

// Changed returns the first key of a span that a current read at until would see
// in another version than one at since, or nil. A deletion is a change too.
func (r *Reader) Changed(s Space, start, end []byte, since, until hlc.Timestamp) (key []byte, err error) {
	if !r.confine(s, Span{Start: start, End: end}) {
		return nil, nil
	}
	for r.it.First(); r.it.Valid(); r.leaveKey() {
		if err := r.enterKey(); err != nil {
			return nil, err
		}
		r.skipAbove(until)
		if changed, err := r.changed(since, until); changed || err != nil {
			return r.ownedKey(), err
		}
	}
	return nil, r.it.Error()
}

// KeyChanged is [Reader.Changed] for one key.
func (r *Reader) KeyChanged(s Space, key []byte, since, until hlc.Timestamp) (bool, error) {
	r.seekPoint(s, key, until)
	return r.changed(since, until)
}

func (r *Reader) changed(since, until hlc.Timestamp) (bool, error) {
	var ver Version
	view := View{Timestamp: until, Current: true}
	_, err := r.resolve(view, &ver)
	return err == nil && r.onKey && view.birth(&ver) > since, err
}
