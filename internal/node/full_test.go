package node_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// The disks of these tests are small, so each keeps a quarter as its reserve.
const diskBytes, reserve = 48 << 20, diskBytes / 4

const bulkBytes = 32 << 10

// bulk returns the key numbered i, and its value, which does not compress. Odd and even
// keys have different prefixes, and share the files that they are written to.
func bulk(i int) (key string, value []byte) {
	value = make([]byte, bulkBytes)
	must(rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(value))
	return fmt.Sprintf("bulk/%d/%05d", i%2, i), value
}

// fill writes until that is refused, and returns how many keys were acknowledged. It
// takes its time, since a real disk of this size would be filled in a blink.
func fill(t *testing.T, kv *client.Client) (keys int) {
	ctx := deadline(t)
	for pace := time.Tick(2 * time.Millisecond); ; keys++ {
		<-pace
		key, value := bulk(keys)
		if _, err := kv.Put(ctx, key, value); errors.Is(err, client.ErrNoSpace) {
			return keys
		} else if err != nil {
			t.Fatalf("write %d: %v", keys, err)
		}
	}
}

func wantBulk(t *testing.T, kv *client.Client, from, to, step int) {
	t.Helper()
	ctx := deadline(t)
	for i := from; i < to; i += step {
		key, value := bulk(i)
		if item, err := kv.Get(ctx, key); err != nil || !bytes.Equal(item.Value, value) {
			t.Fatalf("%s has %d bytes that are not its own: %v", key, len(item.Value), err)
		}
	}
}

// awaitFull waits until exactly those nodes say that their disks are full.
func awaitFull(t *testing.T, kv *client.Client, names ...string) {
	t.Helper()
	nodetest.Eventually(t, fmt.Sprint("the full nodes are ", names), func() bool {
		var full []string
		for _, n := range must(kv.Status(deadline(t))).Nodes {
			if n.DiskFull {
				full = append(full, n.Name)
			}
		}
		slices.Sort(full)
		return slices.Equal(full, names)
	})
}

func awaitWritable(t *testing.T, kv *client.Client) {
	t.Helper()
	nodetest.Eventually(t, "writes have resumed", func() bool {
		_, err := kv.Put(deadline(t), "resumed", nil)
		if err != nil && !errors.Is(err, client.ErrNoSpace) {
			t.Fatal(err)
		}
		return err == nil
	})
}

func TestFullDisksRefuseWritesServeReadsAndRecoverWithoutAWipe(t *testing.T) {
	t.Parallel()
	const small = diskBytes / 2
	c, quotas := nodetest.StartWithQuotas(t, small, diskBytes, diskBytes)
	ctx, kv := deadline(t), through(t, c)
	keys := fill(t, kv)
	if keys*bulkBytes < small {
		t.Fatalf("writes stopped after %d bytes, when only the first node, which led, was full", keys*bulkBytes)
	}
	// Or else trimming the log would let a few more in.
	for _, q := range quotas[1:] {
		q.Leave(reserve * 5 / 8)
	}
	awaitFull(t, kv, "n1", "n2", "n3")
	for i := range 3 {
		c.Stop(i)
	}
	for i := range 3 {
		c.Restart(i)
	}
	wantBulk(t, kv, 0, keys, 1)

	refusedKey, value := bulk(keys)
	_, err := kv.Put(ctx, refusedKey, value)
	wantError(t, err, client.ErrNoSpace, "wrote nothing")
	_, err = kvpb.NewKVClient(stock(t, c.Addresses()[0])).Put(ctx, &kvpb.PutRequest{Key: []byte(refusedKey)})
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("over plain gRPC: %v", err)
	}
	_, err = kv.Get(ctx, refusedKey)
	wantError(t, err, client.ErrNotFound, "")

	// Half is little enough for the two larger disks.
	must(kv.DeleteSpan(ctx, client.Prefix("bulk/0/")))
	collectAll(t, kv)
	awaitWritable(t, kv)
	wantBulk(t, kv, 1, keys, 2)

	// The first node has no room for the entries that it lacks, and so needs a copy.
	must(kv.DeleteSpan(ctx, client.Prefix("bulk/1/")))
	collectAll(t, kv)
	awaitFull(t, kv)
	verify(t, kv)
}

func collectAll(t *testing.T, kv *client.Client) {
	must(kv.Collect(deadline(t), "", must(kv.Now(deadline(t)))))
}

func TestAFullDiskStillAnswersRepeatsAndServesLocksAndARetention(t *testing.T) {
	t.Parallel()
	c, quotas := nodetest.StartWithQuotas(t, diskBytes)
	ctx, kv := deadline(t), through(t, c)
	must(kv.Split(ctx, "m"))
	across := []client.Version{{Key: "a", Value: []byte("1")}, {Key: "z", Value: []byte("1")}}
	repeat := func() []client.WriteResult {
		return []client.WriteResult{
			must(kv.Increment(ctx, "count", 1, client.RequestID("in one range"))),
			must(kv.WriteIf(ctx, nil, across, client.RequestID("in two"))),
		}
	}
	first := repeat()
	keys := fill(t, kv)
	quotas[0].Leave(reserve / 2)

	for i, again := range repeat() {
		if again.Timestamp != first[i].Timestamp {
			t.Errorf("request %d was done at %v, and its repeat at %v", i, first[i].Timestamp, again.Timestamp)
		}
	}
	// The deletion's share is prepared, and must be undone.
	mixed := []client.Version{{Key: "a", Deleted: true}, {Key: "z", Value: []byte("2")}}
	_, err := kv.WriteIf(ctx, nil, mixed, client.RequestID("later"))
	wantError(t, err, client.ErrNoSpace, "")
	wantValue(t, kv, "a", "1")

	lock := must(kv.Lock(ctx, "cleaner"))
	for i := range keys {
		if key, _ := bulk(i); i%8 != 0 {
			must(kv.Delete(ctx, key, client.Fenced(lock.Fence)))
		}
	}
	check(lock.Unlock(ctx))
	must(kv.Configure(ctx, &kvpb.Settings{RetentionMs: 1000}))
	awaitWritable(t, kv)
	wantBulk(t, kv, 0, keys, 8)
	must(kv.WriteIf(ctx, nil, mixed, client.RequestID("later"))) // a refusal is not the request's result
}

func TestANodeOutlivesADiskThatAnotherProgramFillsToTheLastByte(t *testing.T) {
	t.Parallel()
	c, quotas := nodetest.StartWithQuotas(t, diskBytes)
	ctx, kv, quota := deadline(t), through(t, c), quotas[0]
	must(kv.Put(ctx, "kept", []byte("1")))
	must(kv.Put(ctx, "spare", nil))
	c.Stop(0)
	quota.Leave(0)
	c.Restart(0)
	wantValue(t, kv, "kept", "1")
	_, err := kv.Put(ctx, "more", nil)
	wantError(t, err, client.ErrNoSpace, "")
	must(kv.Delete(ctx, "spare"))

	// It takes what the ballast has left, too.
	c.Stop(0)
	quota.Leave(0)
	cfg := *c.Config(0)
	cfg.FS = quota.Wrap(cfg.FS)
	_, err = node.New(cfg)
	wantError(t, err, syscall.ENOSPC, "make room")

	quota.Release()
	c.Restart(0)
	wantValue(t, kv, "kept", "1")
	must(kv.Put(ctx, "more", nil))
}

func TestAFlushThatFindsNoRoomWaitsWhileReadsGoOn(t *testing.T) {
	t.Parallel()
	var dropped atomic.Int64
	c, quota := nodetest.New(t, watchLog("deleted the ballast file, since the disk had no room left", &dropped)), nodetest.NewQuota(diskBytes)
	c.BeforeStart = func(_ int, cfg *node.Config) { cfg.FS = quota.Wrap(cfg.FS) }
	c.Add()
	c.AwaitFormed()
	ctx, kv := deadline(t), through(t, c)
	// More than the ballast makes room for, and too little to be flushed yet.
	const keys = reserve / 5 / bulkBytes
	for i := range keys {
		key, value := bulk(i)
		must(kv.Put(ctx, key, value))
	}
	quota.Leave(0)
	awaitFull(t, kv, "n1")
	split := make(chan error, 1)
	go func() {
		_, err := kv.Split(ctx, "m") // the new range serves once that is flushed
		split <- err
	}()
	nodetest.Eventually(t, "a flush has needed the ballast", func() bool { return dropped.Load() > 0 })
	for until := time.Now().Add(1500 * time.Millisecond); time.Now().Before(until); { // past the next try
		wantBulk(t, kv, 0, keys, 1)
	}
	quota.Release()
	check(<-split)
}

func TestAFullNodeIsGivenNoReplicaAndNoLease(t *testing.T) {
	t.Parallel()
	c, quotas := nodetest.StartWithQuotas(t, diskBytes, diskBytes, diskBytes, diskBytes)
	ctx, kv := deadline(t), through(t, c, 0)
	holders := func() *kvpb.RangeStatus { return must(kv.Ranges(ctx)).Ranges[0] }
	idle := slices.IndexFunc(quotas, func(q *nodetest.Quota) bool {
		return !slices.Contains(holders().Replicas, c.Config(slices.Index(quotas, q)).Name)
	})
	name := c.Config(idle).Name
	quotas[idle].Leave(reserve * 3 / 4)
	awaitFull(t, kv, name)
	for i := 1; i < 8; i++ {
		must(kv.Split(ctx, fmt.Sprint(i)))
	}
	awaitEven(t, kv, 3, 3)
	quotas[idle].Release()
	awaitEven(t, kv, 4, 3)
}
