package mvcc_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tidemark-kv/tidemark/mvcc"
)

func Example() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	const users mvcc.Space = 'u'
	opts := mvcc.Options(8 << 20)
	opts.FS = vfs.NewMem()
	db, err := pebble.Open("", opts)
	must(err)

	b := db.NewBatch()
	for _, v := range []mvcc.Version{
		{Key: []byte("ada"), Value: []byte("London"), Timestamp: 10},
		{Key: []byte("ada"), Value: []byte("Turin"), Timestamp: 30},
		{Key: []byte("bob"), Value: []byte("Paris"), Timestamp: 10},
		{Key: []byte("bob"), Deleted: true, Timestamp: 20},
	} {
		_, err := mvcc.Put(b, users, v)
		must(err)
	}
	must(b.Commit(pebble.Sync))

	r, err := mvcc.NewReader(db)
	must(err)
	_, err = r.Scan(users, mvcc.Span{}, mvcc.View{Timestamp: 15}, func(v mvcc.Version) bool {
		fmt.Printf("at 15, %s is in %s\n", v.Key, v.Value)
		return true
	})
	must(err)

	// A current read at 25 cannot rule out that the write at 30 came first.
	view := mvcc.View{Timestamp: 25, Limit: 35, Observed: 32, Current: true}
	v, _, err := r.Get(users, []byte("ada"), view)
	if e, ok := errors.AsType[*mvcc.ReadWithinUncertaintyInterval](err); ok {
		view.Timestamp = max(e.Version, e.Observed)
		v, _, err = r.Get(users, []byte("ada"), view)
	}
	must(err)
	fmt.Printf("retried at %d, ada is in %s\n", view.Timestamp, v.Value)

	must(errors.Join(r.Close(), db.Close()))
	// Output:
	// at 15, ada is in London
	// at 15, bob is in Paris
	// retried at 32, ada is in Turin
}
