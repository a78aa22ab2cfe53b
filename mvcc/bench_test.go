package mvcc

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"
)

const (
	benchKeys = 50_000
	benchScan = 100
)

// benchReader returns a reader of compacted, incompressible 256-byte values,
// and their keys.
func benchReader(b *testing.B) (*Reader, [][]byte) {
	db, keys := openDB(b), make([][]byte, benchKeys)
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, 256)
	write(b, db, benchKeys, func(i int) Version {
		_, _ = random.Read(value) // never fails
		keys[i] = numberedKey(i)
		return Version{Key: keys[i], Value: value, Timestamp: 1}
	})
	compact(b, db)
	b.ReportAllocs()
	return newReader(b, db), keys
}

func BenchmarkGet(b *testing.B) {
	r, keys := benchReader(b)
	for b.Loop() {
		if _, found, err := r.Get(testSpace, keys[rand.IntN(benchKeys)], Latest); !found {
			b.Fatal("not found: ", err)
		}
	}
}

func benchmarkScan(b *testing.B, scan func(r *Reader, span Span) error) {
	r, keys := benchReader(b)
	for b.Loop() {
		i := rand.IntN(benchKeys - benchScan)
		if err := scan(r, Span{Start: keys[i], End: keys[i+benchScan]}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkScan(b *testing.B) {
	for _, direction := range []string{"forward", "reverse"} {
		b.Run(direction, func(b *testing.B) {
			benchmarkScan(b, func(r *Reader, span Span) error {
				span.Reverse = direction == "reverse"
				_, err := r.Scan(testSpace, span, Latest, acceptAll)
				return err
			})
		})
	}
	// The floor: Pebble's iterator over the same keys and values.
	b.Run("raw", func(b *testing.B) {
		benchmarkScan(b, func(r *Reader, span Span) error {
			r.confine(testSpace, span)
			return readAll(r.it)
		})
	})
}

func readAll(it *pebble.Iterator) error {
	for it.First(); it.Valid(); it.Next() {
		if _, err := it.ValueAndErr(); err != nil {
			return err
		}
	}
	return it.Error()
}
