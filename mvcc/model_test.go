package mvcc

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/hlc"
)

// modelTime bounds the model's timestamps, so that they often coincide.
const modelTime = 40

// model is one space: every version of every key, newest first.
type model map[string][]Version

func (m model) put(v Version) {
	v.Local = cmp.Or(v.Local, v.Timestamp)
	versions := slices.DeleteFunc(m[string(v.Key)], func(old Version) bool { return old.Timestamp == v.Timestamp })
	versions = append(versions, v)
	slices.SortFunc(versions, func(a, b Version) int { return cmp.Compare(b.Timestamp, a.Timestamp) })
	m[string(v.Key)] = versions
}

func (m model) keys(span Span) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(k string) bool {
		return k < string(span.Start) || (len(span.End) > 0 && k >= string(span.End))
	})
	if span.Reverse {
		slices.Reverse(keys)
	}
	return keys
}

// get returns the outcome of reading one key, as text. It is empty if the key
// is not live.
func (m model) get(key string, view View) (outcome string, failed bool) {
	for _, v := range m[key] {
		born := v.Timestamp
		if view.Current && v.Backfill {
			born = v.Local
		}
		switch {
		case born <= view.Timestamp && v.Deleted:
			return "", false
		case born <= view.Timestamp:
			return show(v), false
		case view.Current && born <= view.Limit && (v.Backfill || v.Local <= cmp.Or(view.Observed, hlc.Max)):
			return showUncertain(&ReadWithinUncertaintyInterval{v.Key, view.Timestamp, born, view.Limit, view.Observed}), true
		}
	}
	return "", false
}

func show(v Version) string {
	return fmt.Sprintf("%q@%d local=%d deleted=%t backfill=%t %q", v.Key, v.Timestamp, v.Local, v.Deleted, v.Backfill, v.Value)
}

func showUncertain(e *ReadWithinUncertaintyInterval) string {
	return fmt.Sprintf("uncertain %q read=%d version=%d limit=%d observed=%d", e.Key, e.Read, e.Version, e.Limit, e.Observed)
}

// generator draws keys from few bytes, among them those special to the
// encoding, so that many are prefixes of each other.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator {
	return generator{rand.New(rand.NewPCG(seed, 0))}
}

func (g generator) key() []byte {
	const alphabet = "\x00\x00\x09a\xff"
	key := make([]byte, g.IntN(4))
	for i := range key {
		key[i] = alphabet[g.IntN(len(alphabet))]
	}
	if g.IntN(20) == 0 { // looks like a version of another key
		key = appendSuffix(append(key, 0), g.timestamp())
	}
	return key
}

func (g generator) timestamp() hlc.Timestamp {
	if g.IntN(30) == 0 {
		return hlc.Max
	}
	return hlc.Timestamp(g.IntN(modelTime))
}

func (g generator) version() Version {
	v := Version{Key: g.key(), Timestamp: 1 + hlc.Timestamp(g.IntN(modelTime)), Deleted: g.IntN(4) == 0}
	if !v.Deleted { // empty, inline, or large enough for a blob file
		v.Value = []byte(strings.Repeat(fmt.Sprint(g.IntN(1000)), []int{0, 1, 1, 100}[g.IntN(4)]))
	}
	switch g.IntN(4) {
	case 0:
		v.Backfill, v.Local = true, v.Timestamp+hlc.Timestamp(g.IntN(15))
	case 1: // prepared before its commit timestamp
		v.Local = hlc.Timestamp(g.Uint64N(uint64(v.Timestamp)))
	}
	return v
}

func (g generator) view() View {
	return View{Timestamp: g.timestamp(), Limit: g.timestamp(), Observed: g.timestamp(), Current: g.IntN(3) > 0}
}

func (g generator) span() Span {
	span := Span{MaxKeys: g.IntN(5)}
	if g.IntN(2) == 0 {
		span.Start, span.End = g.key(), g.key()
	}
	return span
}

// comparison checks random reads of one space against its model.
type comparison struct {
	generator
	t      *testing.T
	reader *Reader
	space  Space
	model  model
}

func (c comparison) equal(query string, got, want []string) {
	c.t.Helper()
	if !slices.Equal(got, want) {
		c.t.Fatalf("%s\ngot:\n%s\nwant:\n%s", query, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (c comparison) outcome(v Version, found bool, err error) string {
	if e, ok := errors.AsType[*ReadWithinUncertaintyInterval](err); ok {
		return showUncertain(e)
	}
	if check(c.t, err); !found {
		return ""
	}
	return show(v)
}

// collect returns a visit function that sometimes declines.
func (c comparison) collect(got *[]string) func(Version) bool {
	return func(v Version) bool {
		if c.IntN(8) == 0 {
			return false
		}
		*got = append(*got, show(v))
		return true
	}
}

func (c comparison) get() {
	key, view := c.key(), c.view()
	want, _ := c.model.get(string(key), view)
	c.equal(fmt.Sprintf("Get(%q, %+v)", key, view), []string{c.outcome(c.reader.Get(c.space, key, view))}, []string{want})
}

func (c comparison) at() {
	key, ts, want := c.key(), c.timestamp(), ""
	for _, v := range c.model[string(key)] {
		if v.Timestamp == ts {
			want = show(v)
		}
	}
	c.equal(fmt.Sprintf("At(%q, %d)", key, ts), []string{c.outcome(c.reader.At(c.space, key, ts))}, []string{want})
}

func (c comparison) scan() {
	span, view := c.span(), c.view()
	span.Reverse = c.IntN(2) == 0
	query := fmt.Sprintf("Scan(%+v, %+v)", span, view)
	var got, want []string
	for _, key := range c.model.keys(span) {
		outcome, failed := c.model.get(key, view)
		if outcome != "" {
			want = append(want, outcome)
		}
		if failed {
			break
		}
	}
	for {
		remaining := c.model.keys(span)
		resume, err := c.reader.Scan(c.space, span, view, c.collect(&got))
		if err != nil {
			got = append(got, c.outcome(Version{}, false, err))
		}
		consumed := len(remaining)
		if resume != nil {
			consumed = slices.Index(remaining, string(resume))
		}
		if err == nil && (consumed < 0 || (span.MaxKeys > 0 && consumed > span.MaxKeys)) {
			c.t.Fatalf("%s consumed %d keys, and resumes at %q", query, consumed, resume)
		}
		if resume == nil {
			break
		}
		if span.Reverse {
			span.End = append(resume, 0)
		} else {
			span.Start = resume
		}
	}
	c.equal(query, got, want)
}

func (c comparison) history() {
	span, w := c.span(), Window{From: c.timestamp() / 2, To: c.timestamp(), AsOf: c.timestamp()}
	query := fmt.Sprintf("History(%+v, %+v)", span, w)
	var got, want []string
	for _, key := range c.model.keys(span) {
		for _, v := range c.model[key] {
			if w.From < v.Timestamp && v.Timestamp <= w.To && (!v.Backfill || v.Local <= cmp.Or(w.AsOf, hlc.Max)) {
				want = append(want, show(v))
			}
		}
	}
	for more := true; more; more = w.Resume != nil {
		before := len(got)
		var err error
		w.Resume, err = c.reader.History(c.space, span, w, c.collect(&got))
		if check(c.t, err); span.MaxKeys > 0 && len(got)-before > span.MaxKeys {
			c.t.Fatalf("%s visited %d versions", query, len(got)-before)
		}
	}
	c.equal(query, got, want)
}

func TestAgainstModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g, fs := newGenerator(seed), vfs.NewMem()
			opts := testOptions(fs)
			opts.Levels[0].BlockSize = 128 // many blocks, so that separators matter
			db, err := pebble.Open("", opts)
			check(t, err)
			defer func() { check(t, db.Close()) }()
			models := []model{{}, {}} // of neighbouring spaces

			for range 20 {
				b := db.NewIndexedBatch()
				for range 40 {
					space, v := g.IntN(len(models)), g.version()
					_, err := Put(b, Space(space), v)
					check(t, err)
					models[space].put(v)
				}
				var source pebble.Reader = b
				if g.IntN(3) > 0 {
					check(t, b.Commit(pebble.Sync))
					source = db
				}
				compareReads(t, g, source, models)
				if source == b {
					check(t, b.Commit(pebble.Sync))
				}
				check(t, b.Close())

				switch g.IntN(8) {
				case 0, 1, 2:
					check(t, db.Flush())
				case 3:
					compact(t, db)
				case 4:
					check(t, db.Close())
					db, err = pebble.Open("", opts)
					check(t, err)
				case 5:
					space, start := g.IntN(len(models)), g.key()
					lower, upper := Bounds(Space(space), start, nil)
					check(t, db.DeleteRange(lower, upper, pebble.Sync))
					maps.DeleteFunc(models[space], func(key string, _ []Version) bool { return key >= string(start) })
				}
			}
		})
	}
}

func compareReads(t *testing.T, g generator, source pebble.Reader, models []model) {
	r, err := NewReader(source)
	check(t, err)
	defer func() { check(t, r.Close()) }()
	for range 150 {
		space := g.IntN(len(models))
		c := comparison{g, t, r, Space(space), models[space]}
		[]func(){c.get, c.get, c.at, c.scan, c.scan, c.history}[g.IntN(6)]()
	}
}
