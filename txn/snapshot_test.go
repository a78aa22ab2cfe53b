package txn_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/txn"
)

type version = mvcc.Version

func TestRead(t *testing.T) {
	const observed = 1300
	for name, tc := range map[string]struct {
		limit    hlc.Timestamp
		versions []version
		want     string // the version found, the final timestamp and the retries
	}{
		"nothing above":                           {1500, nil, "900 1000 0"},
		"uncertain":                               {1500, []version{{Timestamp: 1200}}, "1200 1300 1"},
		"one retry covers them all":               {1500, []version{{Timestamp: 1100}, {Timestamp: 1200}}, "1200 1300 1"},
		"with no interval it is missed":           {0, []version{{Timestamp: 1200}}, "900 1000 0"},
		"written after the leader's visit":        {1500, []version{{Timestamp: 1400}}, "900 1000 0"},
		"prepared before it, moved above":         {1500, []version{{Timestamp: 1400, Local: 1250}}, "1400 1400 1"},
		"beyond the limit":                        {1500, []version{{Timestamp: 1600, Local: 1250}}, "900 1000 0"},
		"an expiry is as uncertain as a deletion": {1500, []version{{Timestamp: 950, Expires: 1200}}, "0 1300 1"},
		"one that is still to come is not":        {1500, []version{{Timestamp: 950, Expires: 1400}}, "950 1000 0"},
		"a backfill counts from its stamp":        {1500, []version{{Timestamp: 950, Local: 1200, Backfill: true}}, "950 1300 1"},
	} {
		options := mvcc.Options(1 << 20)
		options.FS = vfs.NewMem()
		db, err := pebble.Open("", options)
		if err != nil {
			t.Fatal(err)
		}
		batch := db.NewIndexedBatch()
		for _, v := range append(tc.versions, version{Timestamp: 900}) {
			v.Key = []byte("k")
			_, putErr := mvcc.Put(batch, 'u', v)
			err = errors.Join(err, putErr)
		}
		data, openErr := mvcc.NewReader(batch)
		if err := errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		var found version
		s := txn.Snapshot{Timestamp: 1000, Limit: tc.limit, Current: true}
		for again := true; again; again = s.Retry(err, observed) {
			found, _, err = data.Get('u', []byte("k"), s.View(observed))
		}
		got := fmt.Sprintf("%d %d %d", found.Timestamp, s.Timestamp, len(s.Retries))
		if err := errors.Join(err, data.Close(), batch.Close(), db.Close()); err != nil || got != tc.want || s.Limit != tc.limit {
			t.Errorf("%s: got %s with the limit %d, %v; want %s", name, got, s.Limit, err, tc.want)
		}
	}
}
