//go:build alone

package e2e

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func TestLargeValuesPassEveryPathInBoundedMemory(t *testing.T) {
	// Scans that were built whole would take 15 GiB.
	const values, scans, mostMemory = 50, 100, 1200 << 20
	c := newCluster(t, 3)
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--cache", "16MiB", "--snapshot-rate", "1GiB")
	}
	c.found()
	writer, late := c.nodes[0], c.nodes[2]
	c.lead(writer)
	from := writer.awaitWrite().Timestamp
	late.stop(syscall.SIGTERM)

	ctx, sums := within(t, 5*patience), map[string][sha256.Size]byte{}
	if _, err := writer.client.Put(ctx, "large/over", make([]byte, kvpb.MaxValueBytes+1)); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("a value of one byte too many got %v", err)
	}
	var last client.WriteResult
	for i := range values {
		key, value := fmt.Sprintf("large/%02d", i), randomBytes(kvpb.MaxValueBytes)
		var err error
		last, err = writer.client.Put(ctx, key, value)
		must(t, err)
		sums[key] = sha256.Sum256(value)
	}
	late.start()
	peak := c.watchMemory()
	check := func(key string, value []byte) error {
		if sums[key] != sha256.Sum256(value) {
			return fmt.Errorf("%s has another value, of %d bytes", key, len(value))
		}
		return nil
	}
	// scan stops after some keys, or else must find them all.
	scan := func(ctx context.Context, kv *client.Client, keys int, options ...client.Option) error {
		for item, err := range kv.Scan(ctx, client.Prefix("large/"), options...) {
			if keys--; err != nil || keys == 0 {
				return errors.Join(err, check(item.Key, item.Value))
			}
		}
		return fmt.Errorf("a scan ended %d keys short", keys)
	}

	var readers errgroup.Group
	for range scans {
		kv := connect(t, writer)
		readers.Go(func() error { return scan(ctx, kv, 2) })
	}
	readers.Go(func() error { return scan(ctx, writer.client, 1, client.Limit(1)) })
	must(t, readers.Wait())
	eventually(t, "the late node to catch up", func(ctx context.Context) error {
		return scan(ctx, late.client, 1, client.At(last.Timestamp), client.LocalOnly(), client.Reverse())
	})
	must(t, scan(ctx, late.client, values, client.At(last.Timestamp)))
	events := 0
	for e, err := range late.client.Watch(ctx, client.Prefix("large/"), client.From(from)) {
		must(t, errors.Join(err, check(e.Key, e.Value)))
		if events++; e.Timestamp == last.Timestamp {
			break
		}
	}
	most := peak()
	t.Logf("at most %d MiB in a node", most>>20)
	if events != values || most > mostMemory {
		t.Errorf("want %d events in %d MiB, got %d", values, mostMemory>>20, events)
	}
}
