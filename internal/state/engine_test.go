package state

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/mvcc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func TestCachedGetsMatchTheEnginesOwn(t *testing.T) {
	m, random := newMachine(t), rand.New(rand.NewPCG(1, 2))
	key := func() []byte { return []byte{byte(random.IntN(4))} }
	for i := range uint64(2000) {
		stamp := uint64(epoch) + 10*i
		cmd := &peerpb.Command{Key: key(), Value: fmt.Append(nil, i), Stamp: stamp, Sequence: i + 1, Deadline: uint64(hlc.Max)}
		switch random.IntN(4) {
		case 0:
			cmd.Kind = peerpb.Command_DELETE
		case 1:
			cmd.At, cmd.Backfill, cmd.RetentionMs = stamp-random.Uint64N(50), true, 1000
		case 2:
			cmd.Kind, cmd.Versions = peerpb.Command_COMMIT, []*kvpb.Version{{Key: cmd.Key, Expires: stamp + random.Uint64N(60)}}
		}
		apply(m, cmd)
		data := must(mvcc.NewReader(m.engine.DB))
		for range 6 {
			k, ts := key(), hlc.Timestamp(stamp+20-random.Uint64N(60))
			view := mvcc.View{Timestamp: ts, Limit: ts + hlc.Timestamp(random.IntN(2)*30), Current: random.IntN(4) > 0}
			want, _, wantErr := data.Get(UserSpace, k, view)
			got, err := m.engine.get(UserSpace, k, view)
			if got.Timestamp != want.Timestamp || got.Expires != want.Expires || string(got.Value) != string(want.Value) || (err == nil) != (wantErr == nil) {
				t.Fatalf("step %d, %+v: got %q at %v, %v; want %+v, %v", i, view, got.Value, got.Timestamp, err, want, wantErr)
			}
		}
		must(0, data.Close())
	}
}

func TestAReadThatRacesAWriteLeavesNothingStaleInTheCache(t *testing.T) {
	m, key := newMachine(t), []byte("k")
	view := mvcc.View{Timestamp: hlc.Max, Current: true}
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	readers.Go(func() {
		for !done.Load() {
			_, err := m.engine.get(UserSpace, key, view)
			must(0, err)
		}
	})
	for i := range uint64(20_000) {
		stamp := epoch + hlc.Timestamp(i)
		apply(m, &peerpb.Command{Key: key, Stamp: uint64(stamp), Sequence: i + 1, Deadline: uint64(hlc.Max)})
		if got, err := m.engine.get(UserSpace, key, view); got.Timestamp != stamp || err != nil {
			t.Fatalf("after the write at %v, a get found %v, %v", stamp, got, err)
		}
	}
}

func TestAWriteTooLargeForAMemtableStillClearsTheCache(t *testing.T) {
	m, view := newMachine(t), mvcc.View{Timestamp: hlc.Max, Current: true}
	for i, filler := range []int{0, kvpb.MaxRequestBytes - 100} {
		stamp := epoch + hlc.Timestamp(i)
		apply(m, &peerpb.Command{
			Kind: peerpb.Command_COMMIT, Stamp: uint64(stamp), Sequence: uint64(i + 1), Deadline: uint64(hlc.Max),
			Versions: []*kvpb.Version{{Key: []byte("filler"), Value: make([]byte, filler)}, {Key: []byte("k")}},
		})
		if got, err := m.engine.get(UserSpace, []byte("k"), view); got.Timestamp != stamp || err != nil {
			t.Fatalf("after the write at %v, a get found %v, %v", stamp, got, err)
		}
	}
}
