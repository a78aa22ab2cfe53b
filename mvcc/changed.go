package mvcc

import (
	"bytes"

	"github.com/tidemark-kv/tidemark/hlc"
)

// Change is what has become of keys between two current reads.
type Change struct {
	// Key is the first that the later read sees in another version, or deleted, or
	// expired. It is nil if there is none.
	Key []byte
	// Expires is the first expiry that is still to come, or zero.
	Expires hlc.Timestamp
}

// Changed compares current reads of a span at two timestamps.
func (r *Reader) Changed(s Space, start, end []byte, since, until hlc.Timestamp) (c Change, err error) {
	err = r.eachKey(s, Span{Start: start, End: end}, func() (bool, error) {
		r.skipAbove(until)
		err := r.compare(&c, since, until)
		return c.Key == nil, err
	})
	return c, err
}

// KeyChanged is [Reader.Changed] for one key.
func (r *Reader) KeyChanged(s Space, key []byte, since, until hlc.Timestamp) (c Change, err error) {
	r.seekPoint(s, key, until)
	err = r.compare(&c, since, until)
	return c, err
}

func (r *Reader) compare(c *Change, since, until hlc.Timestamp) error {
	var ver Version
	live, err := r.resolve(View{Timestamp: until, Current: true}, &ver)
	switch {
	case err != nil || !r.onKey:
	case ver.Birth() > since || live != ver.LiveAt(since):
		c.Key = r.ownedKey()
	case live && ver.Expires != 0 && (c.Expires == 0 || ver.Expires < c.Expires):
		c.Expires = ver.Expires
	}
	return err
}

// Deciding returns the version that a current read of key at ts goes by, even if
// that is a deletion or has expired.
func (r *Reader) Deciding(s Space, key []byte, ts hlc.Timestamp) (ver Version, found bool, err error) {
	r.seekPoint(s, key, ts)
	_, err = r.resolve(View{Timestamp: ts, Current: true}, &ver)
	return ver, r.onKey && err == nil, err
}

// Diff visits the keys whose value or expiry at the earlier time from differs from
// what a view sees. A side on which the key has no value is marked Deleted. It stops
// and resumes as [Reader.Scan] does.
func (r *Reader) Diff(s Space, span Span, from hlc.Timestamp, v View, visit func(before, after Version) bool) (resume []byte, err error) {
	examined := 0
	err = r.eachKey(s, span, func() (bool, error) {
		var before, after Version
		r.skipAbove(v.ceiling())
		is, err := r.resolve(v, &after)
		if err != nil {
			return false, err
		}
		r.keepValue(&after)
		r.moved(r.it.SeekGE(r.versionKey(from)))
		was, err := r.resolve(View{Timestamp: from}, &before)
		after.Key, after.Deleted, before.Deleted = userKey(r.prefix), !is, !was
		differs := is != was || is && (before.Expires != after.Expires || !bytes.Equal(before.Value, after.Value))
		if err == nil && (span.spent(examined) || differs && !visit(before, after)) {
			resume = r.ownedKey()
		}
		examined++
		return resume == nil, err
	})
	return resume, err
}
