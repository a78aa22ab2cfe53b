package node_test

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-kv/tidemark/internal/gateway"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tidemark-kv/tidemark/internal/node/nodetest"
	"github.com/tidemark-kv/tidemark/rpc/kvpb"
)

func TestAStockClientHasHealthAndReflection(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	conn := stock(t, nodetest.Start(t, 1).Addresses()[0])
	if health := must(grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})); health.Status != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("health is %v", health.Status)
	}
	stream := must(grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(ctx))
	check(stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "tidemark.v1.KV.Put"},
	}))
	if resp := must(stream.Recv()); len(resp.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("reflection answered %v", resp)
	}
}

func TestTheLargestValuesPassEveryPathOfAStockClient(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 3)
	lead(t, c, 0)
	kv := kvpb.NewKVClient(stock(t, c.Addresses()[1]))
	value := bytes.Repeat([]byte{0xff}, kvpb.MaxValueBytes)
	keys := [][]byte{{0}, bytes.Repeat([]byte{0}, kvpb.MaxKeyBytes), {0xff}}
	for _, key := range keys {
		must(kv.Put(ctx, &kvpb.PutRequest{Key: key, Value: value}))
		if got := must(kv.Get(ctx, &kvpb.GetRequest{Key: key})); !bytes.Equal(got.Value, value) {
			t.Fatalf("got %d bytes back", len(got.Value))
		}
	}
	for _, reverse := range []bool{false, true} {
		var got [][]byte
		for req := (&kvpb.ScanRequest{Reverse: reverse}); len(got) == 0 || len(req.Cursor) > 0; {
			page := must(kv.Scan(ctx, req))
			for _, v := range page.Versions {
				got = append(got, v.Key)
			}
			req.Cursor = page.Cursor
		}
		if reverse {
			slices.Reverse(got)
		}
		if !slices.EqualFunc(got, keys, bytes.Equal) {
			t.Errorf("reverse=%v: the scan gave %d keys, or the wrong ones", reverse, len(got))
		}
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	c := nodetest.Start(t, 1)
	kv, k := kvpb.NewKVClient(stock(t, c.Addresses()[0])), []byte("k")
	must(kv.Put(ctx, &kvpb.PutRequest{Key: k, Value: []byte("text")}))
	padded := &kvpb.Version{Key: k}
	padded.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, 25<<20)))

	for words, err := range map[string]error{
		"key is empty":           second(kv.Get(ctx, &kvpb.GetRequest{})),
		"key is 8193 bytes":      second(kv.Put(ctx, &kvpb.PutRequest{Key: make([]byte, kvpb.MaxKeyBytes+1)})),
		"value is 3145729 bytes": second(kv.Put(ctx, &kvpb.PutRequest{Key: k, Value: make([]byte, kvpb.MaxValueBytes+1)})),
		"needs a timestamp":      second(kv.Put(ctx, &kvpb.PutRequest{Key: k, Backfill: true})),
		"a ticket needs":         second(kv.Put(ctx, &kvpb.PutRequest{Key: k, Options: &kvpb.WriteOptions{Ticket: &kvpb.Ticket{Lane: 99}}})),
		"deadline is":            second(kv.Put(ctx, &kvpb.PutRequest{Key: k, Options: &kvpb.WriteOptions{Ticket: &kvpb.Ticket{Client: make([]byte, 16), Sequence: 1, Deadline: 1 << 63}}})),
		"not a decimal":          second(kv.Increment(ctx, &kvpb.IncrementRequest{Key: k, Delta: 1})),
		"after its end":          second(kv.Scan(ctx, &kvpb.ScanRequest{Span: &kvpb.Span{Start: []byte("b"), End: []byte("a")}})),
		"cursor is damaged":      second(kv.Scan(ctx, &kvpb.ScanRequest{Cursor: []byte("junk")})),
		"not both":               second(kv.Delete(ctx, &kvpb.DeleteRequest{Key: k, Span: &kvpb.Span{}})),
		"has 0 keys":             second(kv.Import(ctx, &kvpb.ImportRequest{})),
		"bytes as sent":          second(kv.Import(ctx, &kvpb.ImportRequest{Versions: []*kvpb.Version{padded}})),
	} {
		if wantCode(t, err, kvpb.Error_INVALID, words); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: the gRPC code is %v", words, status.Code(err))
		}
	}
	wantValue(t, through(t, c), "k", "text")
}

func second[T any](_ T, err error) error { return err }

// Whatever a client sends, the node lives on, and blames no fault of its own.
func FuzzRequest(f *testing.F) {
	span, key := &kvpb.Span{Start: []byte("a"), End: []byte("z")}, []byte("k")
	t := &kvpb.Transaction{Timestamp: 1 << 40, Limit: 1 << 41, Reads: []*kvpb.Span{span}, Observations: []*kvpb.Observation{{Node: 1, Clock: 1}}}
	options := &kvpb.WriteOptions{RequestId: "id", Fence: &kvpb.Fence{Lock: "l", Token: 1}}
	for _, req := range []*kvpb.Request{
		{Scan: &kvpb.ScanRequest{Span: span, Transaction: t, Reverse: true, Limit: 1}},
		{GetMany: &kvpb.GetManyRequest{Keys: [][]byte{key}, Transaction: &kvpb.Transaction{Reserve: t.Reads}}},
		{Commit: &kvpb.CommitRequest{Transaction: t, Conditions: []*kvpb.Condition{{Key: key, Absent: true}}, Writes: []*kvpb.Version{{Key: key}}, Options: options}},
		{Delete: &kvpb.DeleteRequest{Span: span, Options: options}},
		{Diff: &kvpb.HistoryRequest{Span: span, From: 1}},
		{Revert: &kvpb.RevertRequest{Span: span, To: 1}},
		{Lock: &kvpb.LockRequest{Name: "l", Id: make([]byte, 16), TtlMs: 1000}},
	} {
		f.Add(must(req.MarshalVT()))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		req := new(kvpb.Request)
		if req.UnmarshalVT(data) != nil {
			return
		}
		gw := nodetest.Start(t, 1).Node(0).Gateway()
		must(gw.Split(deadline(t), []byte("m")))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if e := gw.Do(ctx, req, gateway.Patient).Error; e != nil && e.Code == kvpb.Error_INTERNAL {
			t.Fatalf("%v: %v", req, e)
		}
	})
}
