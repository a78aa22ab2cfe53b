package mvcc

import (
	"bytes"
	"cmp"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tidemark-kv/tidemark/hlc"
)

// logicalKey is an engine key before encoding. Timestamp zero stands for the
// unversioned key.
type logicalKey struct {
	space Space
	key   []byte
	ts    hlc.Timestamp
}

func (k logicalKey) encode() []byte {
	if k.ts == 0 {
		return AppendKey(nil, k.space, k.key)
	}
	return appendSuffix(AppendKey(nil, k.space, k.key), k.ts)
}

func checkPair(t *testing.T, x, y logicalKey) {
	a, b := x.encode(), y.encode()
	prefix := a[:Comparer.Split(a)]
	if !bytes.Equal(userKey(prefix), x.key) || (x.ts != 0 && timestampOf(a) != x.ts) {
		t.Fatalf("%x does not decode to %+v", a, x)
	}
	// Subtracting one wraps the unversioned key around to the newest.
	want := cmp.Or(cmp.Compare(x.space, y.space), bytes.Compare(x.key, y.key), cmp.Compare(y.ts-1, x.ts-1))
	if got := Comparer.Compare(a, b); got != want || Comparer.Equal(a, b) != (want == 0) {
		t.Fatalf("Compare(%x, %x) = %d, want %d", a, b, got, want)
	}
	if order := cmp.Compare(Comparer.AbbreviatedKey(a), Comparer.AbbreviatedKey(b)); order != 0 && order != want {
		t.Fatalf("abbreviation misorders %x and %x", a, b)
	}

	// produced checks that a function appended a valid key, and returns it.
	produced := func(out []byte) []byte {
		key, kept := bytes.CutPrefix(out, []byte("dst"))
		if n := split(key); !kept || n < keyOverhead || key[n-1] != 0 {
			t.Fatalf("from %x and %x: invalid result %x", a, b, out)
		}
		return key
	}
	produced(Comparer.Successor([]byte("dst"), nil))
	if s := produced(Comparer.Successor([]byte("dst"), a)); compare(a, s) > 0 {
		t.Fatalf("Successor(%x) = %x", a, s)
	}
	next := produced(Comparer.ImmediateSuccessor([]byte("dst"), prefix))
	if skipped := compare(prefix, b[:split(b)]) < 0 && compare(b, next) < 0; skipped || compare(a, next) >= 0 {
		t.Fatalf("ImmediateSuccessor(%x) = %x, with %x about", prefix, next, b)
	}
	if want < 0 {
		if s := produced(Comparer.Separator([]byte("dst"), a, b)); compare(a, s) > 0 || compare(s, b) >= 0 {
			t.Fatalf("Separator(%x, %x) = %x", a, b, s)
		}
	}
}

func TestComparerProperties(t *testing.T) {
	g := newGenerator(1)
	draw := func() logicalKey { return logicalKey{Space(g.IntN(4)), g.key(), g.timestamp()} }
	for range 100_000 {
		checkPair(t, draw(), draw())
	}
}

func TestComparerSuitsPebble(t *testing.T) {
	var prefixes [][]byte
	for _, key := range []string{"", "\x00", "a", "a\x00", "a\x09", "ab", "\xff", "12345678\x09"} {
		prefixes = append(prefixes, AppendKey(nil, testSpace, []byte(key)))
	}
	suffixes := [][]byte{appendSuffix(nil, 0), appendSuffix(nil, 1), appendSuffix(nil, hlc.Max)}
	check(t, pebble.CheckComparer(Comparer, prefixes, suffixes))
}

func FuzzKey(f *testing.F) {
	f.Add(byte(1), []byte("a"), uint64(1), byte(1), []byte("a\x00"), uint64(0))
	f.Add(byte(0), []byte{}, uint64(hlc.Max), byte(255), []byte("\xff\xff"), uint64(9))
	f.Fuzz(func(t *testing.T, s1 byte, k1 []byte, ts1 uint64, s2 byte, k2 []byte, ts2 uint64) {
		x, y := logicalKey{Space(s1), k1, hlc.Timestamp(ts1)}, logicalKey{Space(s2), k2, hlc.Timestamp(ts2)}
		checkPair(t, x, y)
		checkPair(t, y, x)
	})
}
