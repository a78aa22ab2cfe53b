package state

import (
	"bytes"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-kv/tidemark/rpc/kvpb"
	"github.com/tidemark-kv/tidemark/rpc/peerpb"
)

func checksum(t *testing.T, m *Machine) []byte {
	it := must(m.engine.DB.NewIter(nil))
	defer func() { must(0, it.Close()) }()
	return must(Checksum(t.Context(), it, m.State()))
}

func TestChecksumsTellReplicasApartByAnyOneThing(t *testing.T) {
	after := func(change func(write, prepare *peerpb.Command)) *Machine {
		m, deadline := newMachine(t), uint64(epoch.Add(time.Hour))
		write := &peerpb.Command{
			Kind: peerpb.Command_COMMIT, Stamp: uint64(epoch), Record: []byte("c"), Sequence: 1, Deadline: deadline,
			Versions: []*kvpb.Version{{Key: []byte("a"), Value: []byte("1")}, {Key: []byte("b")}},
		}
		prepare := &peerpb.Command{
			Kind: peerpb.Command_COMMIT, Stamp: uint64(epoch) + 1, Key: []byte("p"), Versions: []*kvpb.Version{{Key: []byte("p"), Value: []byte("1")}},
			Attempt: &peerpb.Attempt{Id: []byte("id"), Deadline: deadline, Share: &peerpb.Share{Span: kvpb.Point([]byte("p"))}},
		}
		change(write, prepare)
		apply(m, write, prepare)
		return m
	}
	unchanged := func(_, _ *peerpb.Command) {}
	first := after(unchanged)
	if !bytes.Equal(checksum(t, first), checksum(t, after(unchanged))) {
		t.Fatal("equal replicas have different checksums")
	}
	for name, change := range map[string]func(write, prepare *peerpb.Command){
		"a value":          func(write, _ *peerpb.Command) { write.Versions[0].Value = []byte("2") },
		"a key":            func(write, _ *peerpb.Command) { write.Versions[1].Key = []byte("c") },
		"a tombstone":      func(write, _ *peerpb.Command) { write.Versions[1].Deleted = true },
		"a prepare":        func(_, prepare *peerpb.Command) { prepare.Versions[0].Value = []byte("2") },
		"a request record": func(write, _ *peerpb.Command) { write.Sequence = 2 },
		"a record's lane":  func(write, _ *peerpb.Command) { write.Lane = 1 },
	} {
		other := after(change)
		if !proto.Equal(first.State(), other.State()) {
			t.Errorf("%s shows in the range's state, which would hide a gap in the checksum", name)
		}
		if bytes.Equal(checksum(t, first), checksum(t, other)) {
			t.Errorf("replicas that differ by %s have one checksum", name)
		}
	}
}

func TestChecksumsIgnoreWhetherAnExpiredRecordWasSwept(t *testing.T) {
	m := newMachine(t)
	apply(m, increment(0, "expired", 1, time.Second))
	apply(m, increment(2*time.Second, "live", 1, time.Hour))
	unswept, key := checksum(t, m), recordKey(1, "expired")
	if !must(load(m.engine.DB, key, new(peerpb.RequestRecord))) {
		t.Fatal("the record was swept too soon")
	}
	if must(0, m.engine.DB.Delete(key, pebble.NoSync)); !bytes.Equal(unswept, checksum(t, m)) {
		t.Error("the sweep changed the checksum")
	}
}
