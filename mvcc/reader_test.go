package mvcc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/hlc"
)

const testSpace Space = 'u'

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func testOptions(fs vfs.FS) *pebble.Options {
	o := Options(64 << 20)
	o.FS, o.Logger = fs, quietLogger{pebble.DefaultLogger}
	return o
}

func openDB(t testing.TB) *pebble.DB {
	db, err := pebble.Open("", testOptions(vfs.NewMem()))
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

// write commits version(0) to version(n-1).
func write(t testing.TB, db *pebble.DB, n int, version func(i int) Version) {
	b := db.NewBatch()
	for i := range n {
		if _, err := Put(b, testSpace, version(i)); err != nil {
			t.Fatal(err)
		}
	}
	check(t, b.Commit(pebble.NoSync))
	check(t, b.Close())
}

// compact moves everything to the last level.
func compact(t testing.TB, db *pebble.DB) {
	check(t, db.Compact(t.Context(), AppendKey(nil, 0, nil), AppendKey(nil, 0xff, nil), false))
}

func newReader(t testing.TB, db *pebble.DB) *Reader {
	r, err := NewReader(db)
	check(t, err)
	t.Cleanup(func() { check(t, r.Close()) })
	return r
}

func numberedKey(i int) []byte {
	return fmt.Appendf(nil, "key-%012d", i)
}

func acceptAll(Version) bool { return true }

func TestEmptyValueIsNotMissing(t *testing.T) {
	db := openDB(t)
	versions := []Version{{Key: []byte("empty"), Timestamp: 1}, {Key: []byte("deleted"), Timestamp: 1, Deleted: true}}
	write(t, db, len(versions), func(i int) Version { return versions[i] })
	r := newReader(t, db)
	for key, want := range map[string]bool{"empty": true, "deleted": false, "missing": false} {
		if v, found, err := r.Get(testSpace, []byte(key), Latest); found != want || len(v.Value) > 0 || err != nil {
			t.Errorf("Get(%s) = %s, %t, %v", key, show(v), found, err)
		}
	}
}

func TestReaderIgnoresLaterWrites(t *testing.T) {
	db := openDB(t)
	r := newReader(t, db)
	write(t, db, 1, func(int) Version { return Version{Timestamp: 1} })
	if _, found, err := r.Get(testSpace, nil, Latest); found || err != nil {
		t.Fatalf("Get = %t, %v", found, err)
	}
}

func TestUnreadableRecordsAreErrors(t *testing.T) {
	version := logicalKey{testSpace, []byte("k"), 1}.encode()
	for _, c := range []struct {
		key, value []byte
		want       string
	}{
		{version, nil, "no header"},
		{version, []byte{0x80}, "unknown flags"},
		{version, []byte{flagLocal, 1, 2}, "truncated header"},
		{AppendKey(nil, testSpace, []byte("k")), nil, "unversioned"},
	} {
		db := openDB(t)
		check(t, db.Set(c.key, c.value, pebble.NoSync))
		for _, reverse := range []bool{false, true} {
			_, err := newReader(t, db).Scan(testSpace, Span{Reverse: reverse}, Latest, acceptAll)
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("Scan: %v, want %q", err, c.want)
			}
		}
	}
}

func TestHistoryBoundsWorkOnKeysOutsideTheWindow(t *testing.T) {
	db := openDB(t)
	write(t, db, 10, func(i int) Version { return Version{Key: numberedKey(i), Timestamp: hlc.Timestamp(1 + i%2*8)} })
	resume, err := newReader(t, db).History(testSpace, Span{MaxKeys: 3}, Window{From: 4, To: 5}, acceptAll)
	if err != nil || resume == nil || string(resume.Key) != string(numberedKey(3)) {
		t.Fatalf("History = %+v, %v, want to stop at the fourth key", resume, err)
	}
}

func TestBloomFiltersSpareReadsOfMissingKeys(t *testing.T) {
	const n = 1000
	db := openDB(t)
	write(t, db, n, func(i int) Version { return Version{Key: numberedKey(2 * i), Timestamp: 5} })
	compact(t, db)
	if m := db.Metrics(); m.Levels[6].TablesCount == 0 {
		t.Fatalf("nothing in L6:\n%s", m)
	}
	r := newReader(t, db)
	for i := range 2 * n {
		if _, found, err := r.Get(testSpace, numberedKey(i), View{Timestamp: 7}); found != (i%2 == 0) || err != nil {
			t.Fatalf("Get(%d) = %t, %v", i, found, err)
		}
	}
	if hits := db.Metrics().Filter.Hits; hits < n*9/10 {
		t.Fatalf("filters answered %d of %d reads of missing keys", hits, n)
	}
}

func TestManyVersionsAreSkipped(t *testing.T) {
	const versions = 1_000_000
	db := openDB(t)
	write(t, db, 3, func(i int) Version { return Version{Key: numberedKey(i), Timestamp: 1} })
	hot := numberedKey(1)
	write(t, db, versions, func(i int) Version { return Version{Key: hot, Timestamp: hlc.Timestamp(versions - i)} })

	for _, place := range []string{"memtable", "table"} {
		if place == "table" {
			compact(t, db)
		}
		r := newReader(t, db)
		visits := 0
		visit := func(Version) bool { visits++; return true }
		expect := func(name string, wantVisits int, err error) {
			t.Helper()
			stats := r.it.Stats().InternalStats
			if err != nil || visits != wantVisits || stats.PointCount > 50 || stats.BlockBytes > 64<<10 {
				t.Errorf("%s in a %s: %v; %d visits, want %d; read %d versions and %d bytes",
					name, place, err, visits, wantVisits, stats.PointCount, stats.BlockBytes)
			}
			visits = 0
			r.it.ResetStats()
		}
		for _, ts := range []hlc.Timestamp{1, versions / 2, versions} {
			view := View{Timestamp: ts}
			_, err := r.Scan(testSpace, Span{}, view, visit)
			expect("Scan", 3, err)
			_, err = r.Scan(testSpace, Span{Reverse: true}, view, visit)
			expect("reverse Scan", 3, err)
			v, _, err := r.Get(testSpace, hot, view)
			if expect("Get", 0, err); v.Timestamp != ts {
				t.Errorf("Get at %d = %s", ts, show(v))
			}
		}
		_, err := r.History(testSpace, Span{}, Window{From: versions / 2, To: versions/2 + 5}, visit)
		expect("History", 5, err)
	}
}

func TestPutDoesNotAllocate(t *testing.T) {
	b := openDB(t).NewBatchWithSize(1 << 20)
	v := Version{Key: []byte("key"), Value: []byte("value"), Timestamp: 1, Local: 2}
	allocs := testing.AllocsPerRun(100, func() {
		if size, err := Put(b, testSpace, v); size != 28 || err != nil {
			t.Fatalf("Put = %d, %v", size, err)
		}
	})
	if check(t, b.Close()); allocs > 0 {
		t.Fatalf("%v allocations", allocs)
	}
}
