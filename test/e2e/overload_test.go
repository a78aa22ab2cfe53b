//go:build alone

package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/rpc"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

const (
	floodStreams = 20
	floodTime    = 4 * time.Second
)

// upset matches what a node logs of an election, or of a clock that it doubts.
var upset = regexp.MustCompile(`.*(msg=leading|no longer leading|clock-violation|clock-unverified).*`)

func TestOverloadIsRefusedInBoundedMemory(t *testing.T) {
	c := newCluster(t, 3)
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--log-level", "debug", "--cache", "32MiB", "--range-size", "16GiB")
	}
	c.found()
	leader := c.leader()
	for _, tc := range []struct {
		name  string
		flood func(context.Context, *flood)
	}{
		{"small puts", streamsOf(256, 3000)},
		{"large puts", streamsOf(256<<10, 12)},
		{"plain gRPC", plainCalls},
	} {
		logged := map[*node]int{}
		for _, n := range c.nodes {
			logged[n] = len(n.log())
		}
		f, peak := &flood{t: t, address: leader.address}, c.watchMemory()
		tc.flood(within(t, patience), f)
		most := peak()
		t.Logf("%s: %d done, %d refused, and at most %d MiB in a node", tc.name, f.done.Load(), f.refused.Load(), most>>20)
		if f.done.Load() == 0 || f.refused.Load() == 0 || most > 1200<<20 {
			t.Errorf("%s: some must be done and some refused, in 1200 MiB", tc.name)
		}
		for _, n := range c.nodes {
			n.awaitWrite()
			if line := upset.FindString(n.log()[logged[n]:]); line != "" {
				t.Fatalf("%s: %s logged %s", tc.name, n.name, line)
			}
		}
	}
}

// flood is load on one node. It lasts for floodTime, and until a call has been refused.
type flood struct {
	t             *testing.T
	address       string
	done, refused atomic.Int64
}

func (f *flood) count(failure *kvpb.Error) {
	switch {
	case failure == nil:
		f.done.Add(1)
	case failure.Code == kvpb.Error_UNAVAILABLE && strings.Contains(failure.Message, "overloaded"):
		f.refused.Add(1)
	case failure.Code != kvpb.Error_UNAVAILABLE && !f.t.Failed():
		f.t.Errorf("a put failed: %v", failure)
	}
}

// run has each of many connections do something until the flood ends.
func (f *flood) run(ctx context.Context, connections int, do func(context.Context, kvpb.KVClient)) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for range connections {
		conn, err := rpc.Dial(f.address, rpc.DialOptions{})
		must(f.t, err)
		running.Go(func() {
			if do(ctx, kvpb.NewKVClient(conn)); conn.Close() != nil {
				f.t.Error("a connection did not close")
			}
		})
	}
	for end := now() + floodTime; (now() < end || f.refused.Load() == 0) && !f.t.Failed() && rpc.Sleep(ctx, pollInterval) == nil; {
	}
}

func randomPut(size int) *kvpb.PutRequest {
	return &kvpb.PutRequest{Key: []byte(rand.Text()), Value: randomBytes(size)}
}

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // never fails
	return b
}

// streamsOf sends frames of puts as fast as the node reads them, whatever it answers.
func streamsOf(size, perFrame int) func(context.Context, *flood) {
	return func(ctx context.Context, f *flood) {
		frame := &kvpb.Frame{Ids: make([]uint64, perFrame)}
		for range perFrame {
			body, err := (&kvpb.Request{Put: randomPut(size)}).MarshalVT()
			must(f.t, err)
			frame.Bodies = append(frame.Bodies, body)
		}
		f.run(ctx, floodStreams, func(ctx context.Context, kv kvpb.KVClient) {
			stream, err := kv.Batch(ctx)
			if err == nil {
				go func() {
					for stream.Send(frame) == nil {
					}
				}()
			}
			for err == nil {
				var answers *kvpb.Frame
				answers, err = stream.Recv()
				for _, body := range answers.GetBodies() {
					var resp kvpb.Response
					f.count(cmp.Or(kvpb.AsError(resp.UnmarshalVTUnsafe(body)), resp.Error))
				}
			}
			if ctx.Err() == nil {
				f.t.Errorf("a stream ended: %v", err)
			}
		})
	}
}

// plainCalls has thousands of stock callers, none of which waits after a refusal.
func plainCalls(ctx context.Context, f *flood) {
	put := randomPut(32 << 10)
	f.run(ctx, floodStreams, func(ctx context.Context, kv kvpb.KVClient) {
		var callers sync.WaitGroup
		defer callers.Wait()
		for range 250 {
			callers.Go(func() {
				for _, err := kv.Put(ctx, put); ctx.Err() == nil; _, err = kv.Put(ctx, put) {
					f.count(kvpb.AsError(err))
				}
			})
		}
	})
}

// watchMemory samples the nodes until peak is called, which returns the most that one held.
func (c *cluster) watchMemory() (peak func() int) {
	var pids []string
	for _, n := range c.nodes {
		pids = append(pids, strconv.Itoa(n.cmd.Process.Pid))
	}
	ctx, stop := context.WithCancel(c.t.Context())
	result := make(chan int, 1)
	go func() {
		most := 0
		for more := true; more; more = rpc.Sleep(ctx, 100*time.Millisecond) == nil {
			output, err := exec.Command("ps", "-o", "rss=", "-p", strings.Join(pids, ",")).Output()
			for field := range strings.FieldsSeq(string(output)) {
				kib, failure := strconv.Atoi(field)
				most, err = max(most, kib<<10), cmp.Or(err, failure)
			}
			if err != nil {
				c.t.Errorf("ps: %v", err)
			}
		}
		result <- most
	}()
	return func() int {
		stop()
		return <-result
	}
}
