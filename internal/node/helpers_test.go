package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tidemark-kv/tidemark/client"
	"github.com/tidemark-kv/tidemark/hlc"
	"github.com/tidemark-kv/tidemark/internal/node"
	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

// must stops a test with the stack of the call that failed.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// through returns a client that talks only to the given nodes, or to all.
func through(t *testing.T, c *nodetest.Cluster, nodes ...int) *client.Client {
	endpoints := c.Addresses()
	if len(nodes) > 0 {
		endpoints = nil
		for _, i := range nodes {
			endpoints = append(endpoints, c.Addresses()[i])
		}
	}
	kv := must(client.New(client.Config{Endpoints: endpoints, OnlyEndpoints: true}))
	t.Cleanup(func() { check(kv.Close()) })
	return kv
}

// stock returns a connection with none of our settings, as another language has.
func stock(t *testing.T, address string) *grpc.ClientConn {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true))))
	t.Cleanup(func() { check(conn.Close()) })
	return conn
}

func alone() client.Option { return client.WithSession(client.NewSession()) }

func wantCode(t *testing.T, err error, code kvpb.Error_Code, words string) {
	t.Helper()
	if e := kvpb.AsError(err); e == nil || e.Code != code || !strings.Contains(e.Message, words) {
		t.Fatalf("got %v (%v), want %v with %q", err, e.GetCode(), code, words)
	}
}

func wantError(t *testing.T, err, target error, words string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %v with %q", err, target, words)
	}
}

func wantValue(t *testing.T, kv *client.Client, key, want string, options ...client.ReadOption) client.Item {
	t.Helper()
	item, err := kv.Get(deadline(t), key, options...)
	if err != nil || string(item.Value) != want {
		t.Fatalf("get %q = %q, %v; want %q", key, item.Value, err, want)
	}
	return item
}

// lead makes a node the leader of the users' range.
func lead(t *testing.T, c *nodetest.Cluster, i int) {
	must(through(t, c, i).Transfer(deadline(t), "k", c.Config(i).Name))
}

// load writes keys prefix000000 and on, and returns the last timestamp.
func load(t *testing.T, kv *client.Client, prefix string, keys, valueBytes int) (last hlc.Timestamp) {
	var batch []client.Version
	for i := range keys {
		batch = append(batch, client.Version{Key: fmt.Sprintf("%s%06d", prefix, i), Value: make([]byte, valueBytes)})
		if len(batch) == 1000 || i == keys-1 {
			last, batch = must(kv.Import(deadline(t), batch)).Timestamp, nil
		}
	}
	return last
}

// countOn returns how many keys a node's own replica has at ts, once it has ts.
func countOn(t *testing.T, kv *client.Client, span client.Span, ts hlc.Timestamp) (count uint64) {
	nodetest.Eventually(t, "the replica has caught up", func() bool {
		var err error
		count, _, err = kv.Count(deadline(t), span, client.At(ts), client.LocalOnly())
		return err == nil
	})
	return count
}

// logWatch counts the log lines that have a message.
type logWatch struct {
	slog.Handler
	message string
	seen    *atomic.Int64
}

func watchLog(message string, seen *atomic.Int64) func(int, *node.Config) {
	return func(_ int, cfg *node.Config) { cfg.Logger = slog.New(logWatch{cfg.Logger.Handler(), message, seen}) }
}

func (w logWatch) WithAttrs(attrs []slog.Attr) slog.Handler {
	w.Handler = w.Handler.WithAttrs(attrs)
	return w
}

func (w logWatch) Handle(ctx context.Context, r slog.Record) error {
	if r.Message == w.message {
		w.seen.Add(1)
	}
	return w.Handler.Handle(ctx, r)
}

// background runs work again and again on several goroutines, until stop.
func background(t *testing.T, workers int, work func(worker int)) (stop func()) {
	var done atomic.Bool
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for !done.Load() {
				work(worker)
			}
		})
	}
	stop = func() {
		done.Store(true)
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// carve makes a key the first of a range, and has a node lead that.
func carve(t *testing.T, kv *client.Client, key, leader string) {
	must(kv.Split(deadline(t), key))
	must(kv.Transfer(deadline(t), key, leader))
}

// verify compares the replicas of every range of users' keys, and returns how many ranges there are.
func verify(t *testing.T, kv *client.Client) (ranges int) {
	t.Helper()
	for key, more := []byte(nil), true; more; ranges++ {
		var r *kvpb.VerifyResponse
		// A replica that is moving, or catching up by snapshot, takes no checksum.
		nodetest.Eventually(t, "every replica has a checksum", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			var err error
			r, err = kv.Verify(ctx, &kvpb.VerifyRequest{Key: key})
			return err == nil && !slices.ContainsFunc(r.Replicas, func(c *kvpb.ReplicaChecksum) bool { return c.Problem != "" })
		})
		for _, c := range r.Replicas {
			if !bytes.Equal(c.Checksum, r.Replicas[0].Checksum) {
				t.Fatalf("replicas differ: %v", r)
			}
		}
		key, more = r.Span.End, len(r.Span.End) > 0
	}
	return ranges
}
